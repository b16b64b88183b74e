// The frame around a page: the header, the state of the connection, and the dialog of an action.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { type Address, hrefOf } from "./address.ts";
import { abortable, useFollowed } from "./follow.ts";
import { Header } from "./header.tsx";
import { landingOf } from "./landing.ts";
import { type Action, AskContext } from "./parts/action.tsx";
import { ActionDialog } from "./parts/dialog.tsx";
import { reading } from "./reading.tsx";
import { SceneContext } from "./scene.ts";
import { foldworkErrorOf, isRefusal, serverOf } from "./server.ts";
import { SignIn } from "./sign-in.tsx";
import { TimeBar } from "./time-bar.tsx";

/** A server that has not answered within this time is shown as disconnected. */
const silenceMs = 4000;
const heartbeatMs = 1000;

export function Shell(): JSX.Element {
  const { query, url, route } = useLocation();
  const address: Address = Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  const [action, ask] = useState<Action>();
  const [actionsDone, setActionsDone] = useState(0);
  const [refusedScope, setRefusedScope] = useState<string>();
  const heartbeat = useFollowed(
    () =>
      abortable((signal) =>
        serverOf(address, AbortSignal.any([signal, AbortSignal.timeout(silenceMs)])).moment(),
      ),
    JSON.stringify([address.realm, address.namespace]),
    heartbeatMs,
  );
  const isConnected = !heartbeat.error || isRefusal(heartbeat.error);
  const shown = useFollowed(
    () => reading(address),
    `${url} ${actionsDone} ${isConnected}`,
    refreshMsOf(address),
  );
  const { scene, content } = shown.value ?? {};
  const page = scene?.address.page ?? "overview";
  useEffect(() => {
    document.title = `${scene?.address.id ?? page} · Foldwork`;
  }, [page, scene?.address.id]);

  const { code, details } = foldworkErrorOf(heartbeat.error) ?? {};
  const isForbidden = code === "forbidden" && !details?.unauthorized;
  useEffect(() => {
    const named = [address.realm, address.namespace].filter(Boolean).join(" / ");
    if (!isForbidden || !named) return;
    setRefusedScope(named);
    void landingOf({ page: address.page }).then((own) => route(hrefOf(own), true));
  }, [isForbidden]);

  if (details?.unauthorized) return <SignIn />;
  const errorMessage = isConnected
    ? shown.error?.message
    : "The server does not answer. Trying again.";
  const present = heartbeat.value;
  const isBehind = scene && present && !scene.isPast && present.now > scene.now;
  const current = isBehind ? { ...scene, now: present.now } : scene;
  return (
    <div class="shell">
      <header class={scene?.isPast ? "top past" : "top"}>
        <Header address={scene?.address ?? address} caller={scene?.caller} />
        {current && (
          <TimeBar
            scene={current}
            wanted={address}
            present={present}
            link={isConnected ? (shown.error ? "stale" : "live") : "lost"}
          />
        )}
        {errorMessage && (
          <p class="banner" role="alert">
            {errorMessage}
          </p>
        )}
        {refusedScope && !errorMessage && (
          <p class="banner" role="status">
            Your token may not see {refusedScope}, so this is a scope that it may see.{" "}
            <button type="button" class="link" onClick={() => setRefusedScope(undefined)}>
              Dismiss
            </button>
          </p>
        )}
      </header>
      <main key={page} aria-label={page} aria-busy={!shown.isCurrent}>
        <SceneContext.Provider value={current}>
          <AskContext.Provider value={ask}>
            {content ?? (!errorMessage && <p class="notice">Loading…</p>)}
          </AskContext.Provider>
        </SceneContext.Provider>
      </main>
      {action && (
        <ActionDialog
          action={action}
          onClose={() => ask(undefined)}
          onDone={() => setActionsDone((done) => done + 1)}
        />
      )}
    </div>
  );
}

/** How often a page is read again without an event. Some show checkpoints, heartbeats or problems, which are outside the log. The past changes only when data is forgotten. */
function refreshMsOf({ page = "overview", at }: Address): number {
  if (at !== undefined) return 5000;
  return ["overview", "jobs", "consumers", "projections", "log"].includes(page) ? 2000 : 15_000;
}
