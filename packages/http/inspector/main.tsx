import type { Scope, Status } from "@foldwork/engine";
import { type JSX, render } from "preact";
import { get, hasToken, keepToken, Refused, takeToken } from "./api.ts";
import { App } from "./app.tsx";
import { useLoaded, useTick } from "./hooks.ts";

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());
render(<Inspector />, document.body.appendChild(document.createElement("div")));

function Inspector(): JSX.Element {
  const { value, error } = useLoaded(() => get<Status & Scope>("status"), [useTick(2000)]);
  if (error instanceof Refused && error.status === 401) return <SignIn />;
  if (value) return <App key={value.storeId} status={value} trouble={error} />;
  return <p class="gate">{error?.message ?? "Loading"}</p>;
}

function SignIn(): JSX.Element {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    keepToken(String(new FormData(event.target as HTMLFormElement).get("token")));
    location.reload();
  };
  return (
    <form class="gate" onSubmit={submit}>
      <h1>Foldwork</h1>
      <label for="token">
        {hasToken() ? "The server refused that token. Enter another." : "Enter the server's token."}
      </label>
      <input id="token" name="token" type="password" autocomplete="off" required />
      <button type="submit">Open</button>
    </form>
  );
}
