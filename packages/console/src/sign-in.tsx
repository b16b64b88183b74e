import type { JSX } from "preact";
import { saveToken, token } from "./token.ts";

export function SignIn(): JSX.Element {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    saveToken(String(new FormData(event.target as HTMLFormElement).get("token")));
    location.reload();
  };
  return (
    <main>
      <form class="gate" onSubmit={submit}>
        <h1>Foldwork</h1>
        <label for="token">
          {token() ? "The server refused that token. Enter another." : "Enter a token."}
        </label>
        <input id="token" name="token" type="password" autocomplete="off" required />
        <button type="submit" class="primary">
          Open
        </button>
      </form>
    </main>
  );
}
