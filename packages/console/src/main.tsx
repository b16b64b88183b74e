import { render } from "preact";
import { LocationProvider } from "preact-iso/router";
import { hrefOf } from "./address.ts";
import { landingOf } from "./landing.ts";
import { Shell } from "./shell.tsx";
import { takeToken } from "./token.ts";

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());
void landingOf(Object.fromEntries(new URLSearchParams(location.search))).then((address) => {
  history.replaceState(null, "", hrefOf(address));
  render(
    <LocationProvider>
      <Shell />
    </LocationProvider>,
    document.body.appendChild(document.createElement("div")),
  );
});
