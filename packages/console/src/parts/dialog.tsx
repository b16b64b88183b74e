// The one dialog of all actions. It says what will happen and in which scope, and it closes only when
// the outcome is known or it has said that it is not. Nothing is sent once it has been left.
import { FoldworkError } from "@foldwork/client";
import { messageOf, propertyOf } from "@foldwork/events";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLocation } from "preact-iso/router";
import { isSameAddress } from "../address.ts";
import { foldworkErrorOf, serverOf } from "../server.ts";
import { counted } from "../words.ts";
import type { Action, Answers, Field } from "./action.tsx";
import { Changed, perform } from "./perform.ts";
import { inLocalTime, Long } from "./values.tsx";

interface Props {
  readonly action: Action;
  onClose(): void;
  onDone(): void;
}

/** In `checking` the subject is read again, and in `sent` the command may have reached the server. */
type Phase = "asking" | "checking" | "sent" | "over";

const retryMs = 30_000;
const unknown =
  "The server did not answer, so the outcome is unknown. Nothing more is being sent. Look at the page before you try again.";

export function ActionDialog({ action, onClose, onDone }: Props): JSX.Element {
  const { label, on, note, fields = [], scope, address } = action;
  const dialog = useRef<HTMLDialogElement>(null);
  const life = useRef(new AbortController()).current;
  const { client } = serverOf(address, life.signal, retryMs);
  const [matches, setMatches] = useState<number>();
  const [phase, setPhase] = useState<Phase>("asking");
  const [outcome, setOutcome] = useState<string>();
  const [errorMessage, setErrorMessage] = useState<string>();
  const isWaiting = phase === "checking" || phase === "sent";

  // The client retries any error but one of its own.
  const stop = (): void =>
    life.abort(new FoldworkError("aborted", unknown, { outcomeUnknown: true }));
  const leave = (): void => {
    stop();
    if (phase === "sent") end(unknown);
    else dialog.current?.close();
  };
  const end = (message: string): void => {
    setPhase("over");
    setErrorMessage(message);
    onDone();
  };
  useLayoutEffect(() => {
    dialog.current?.showModal();
    action.count?.(client).then(setMatches, (error: Error) => setErrorMessage(error.message));
    return stop;
  }, []);
  // An action belongs to the view that offered it.
  const { query } = useLocation();
  const isElsewhere = !isSameAddress(query, address);
  useEffect(() => void (isElsewhere && leave()), [isElsewhere]);

  async function submit(form: HTMLFormElement): Promise<void> {
    const answers: Answers = Object.fromEntries(
      [...new FormData(form)].map(([name, value]) => [name, String(value).trim() || undefined]),
    );
    const missing = fields.find(({ name, required }) => required && !answers[name]);
    setErrorMessage(missing && `${missing.label} needs more than spaces.`);
    if (missing) return;
    setPhase("checking");
    let isSent = false;
    try {
      const result = await perform(action, client, answers, () => {
        isSent = true;
        setPhase("sent");
      });
      onDone();
      setPhase("over");
      if (typeof result === "string") return setOutcome(result);
      if (action.count)
        return setOutcome(
          `Done for ${counted(Number(propertyOf(result, "count")), on.noun)}; the count beforehand was ${matches}.`,
        );
      dialog.current?.close();
      // The button that had the focus may be about to disappear.
      document.querySelector<HTMLElement>(".panel")?.focus({ preventScroll: true });
    } catch (error) {
      const { transient, outcomeUnknown } = foldworkErrorOf(error)?.details ?? {};
      if (error instanceof Changed) return end(error.message);
      if (isSent && (transient || outcomeUnknown)) return end(unknown);
      setPhase("asking");
      setErrorMessage(inLocalTime(messageOf(error)));
    }
  }

  const counting =
    matches === undefined ? "Counting…" : `This applies to ${counted(matches, on.noun)}.`;
  return (
    <dialog
      ref={dialog}
      aria-labelledby="action"
      onClose={onClose}
      onCancel={(event) => {
        event.preventDefault();
        leave();
      }}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (phase === "asking") void submit(event.currentTarget);
        }}
      >
        <h2 id="action">{label}</h2>
        <p class="subject">
          <Long text={on.name} />
          <small class="under">
            in {scope.realm} / {scope.namespace}
          </small>
        </p>
        {outcome === undefined && [note && <p class="caution">{note}</p>, fields.map(fieldView)]}
        <p role="status">
          {isWaiting
            ? "Waiting for the server…"
            : (outcome ?? (action.count && phase === "asking" && counting))}
        </p>
        {errorMessage && (
          <p class="bad" role="alert">
            {errorMessage}
          </p>
        )}
        <div class="actions">
          {phase !== "over" && (
            <button
              type="submit"
              class="primary"
              disabled={isWaiting || (action.count && !matches)}
            >
              {label}
            </button>
          )}
          <button key="leave" type="button" onClick={leave}>
            {phase === "over" ? "Close" : "Go back"}
          </button>
        </div>
      </form>
    </dialog>
  );
}

function fieldView({ name, label, required, options, value, kind }: Field): JSX.Element {
  const shared = { id: `field-${name}`, name, required };
  return (
    <div class="field" key={name}>
      <label for={shared.id}>{label}</label>
      {options ? (
        <select {...shared}>
          {value === undefined && <option value="">Choose…</option>}
          {options.map((option) => (
            <option
              value={option}
              ref={(one) => void (one && option === value && one.setAttribute("selected", ""))}
            >
              {option}
            </option>
          ))}
        </select>
      ) : kind === "lines" ? (
        <textarea {...shared} rows={4} defaultValue={value} />
      ) : (
        <input {...shared} inputMode={kind && "decimal"} defaultValue={value} autocomplete="off" />
      )}
    </div>
  );
}
