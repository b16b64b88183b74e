import { render } from "preact";
import { LocationProvider } from "preact-iso/router";
import { Shell } from "./shell.tsx";
import { takeToken } from "./token.ts";

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());
render(
  <LocationProvider>
    <Shell />
  </LocationProvider>,
  document.body.appendChild(document.createElement("div")),
);
