import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { saveToken, token } from "./token.ts";

export function SignIn(): JSX.Element {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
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
        <input ref={field} id="token" name="token" type="password" autocomplete="off" required />
        <button type="submit" class="primary">
          Open
        </button>
        <small>
          The link that <code>foldwork serve</code> prints has a token that reads. For one that may
          act, run <code>foldwork token add NAME --role admin</code> on the store.
        </small>
      </form>
    </main>
  );
}
