import type { Mailbox } from "@foldwork/engine";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, jsonOf, payloadField, reasonField, type Subject } from "../parts/action.tsx";
import { Chips } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, Facts, Held, jsonView, reasonView, Time } from "../parts/values.tsx";
import { type PageContext, paged, pageSize } from "../scene.ts";

export async function mailboxes(context: PageContext): Promise<JSX.Element> {
  const chosen = oneOf(["waiting", "parked"], context.address.status) ?? "all";
  const filter = { waiting: chosen === "waiting", parked: chosen === "parked" };
  const [found, detail] = await Promise.all([
    context.view.mailboxes.list({ ...filter, after: context.address.after, limit: pageSize }),
    detailOf(context, mailbox),
  ]);
  return (
    <Split detail={detail}>
      <Chips
        name="status"
        chosen={chosen}
        values={{ all: undefined, waiting: undefined, parked: undefined }}
      />
      <Table
        of={found}
        cursor="after"
        keyOf={({ target }) => target}
        none="There are no mailboxes here."
        columns={{
          Mailbox: (mailbox) => [
            <Open page="mailboxes" id={mailbox.target} />,
            reasonView({ mailbox }),
          ],
          Status: (mailbox) => <Badge of={{ mailbox }} />,
          Waiting: ({ pending }) => pending?.count ?? 0,
          Changed: ({ updatedAt }) => <Time of={updatedAt} brief />,
        }}
      />
    </Split>
  );
}

async function mailbox(
  { view, address }: PageContext,
  target: string,
): Promise<JSX.Element | undefined> {
  const mailbox = await view.mailboxes.get(target);
  if (!mailbox) return undefined;
  const signals = await view.mailboxes.signals(target, paged(address, "signals"));
  const { lease, retryAt } = mailbox;
  const on: Subject<Mailbox> = {
    noun: "mailbox",
    name: target,
    row: mailbox,
    read: (client) => client.mailboxes.get(target),
    essenceOf: ({ parked, lastError }) => parked && [lastError],
  };
  return (
    <>
      <Badge of={{ mailbox }} />
      <h2>{target}</h2>
      <div class="actions">
        <Act
          label="Signal"
          operation="mailboxes.signal"
          on={on}
          fields={[{ ...reasonField, required: true }, payloadField]}
          run={async ({ mailboxes }, { reason = "", payload }) =>
            mailboxes.signal(target, { reason, payload: jsonOf(payload) })
          }
        />
        {mailbox.parked && (
          <Act
            label="Requeue"
            operation="mailboxes.requeue"
            on={on}
            run={({ mailboxes }) => mailboxes.requeue(target)}
          />
        )}
      </div>
      <Facts
        of={{
          Error: reasonView({ mailbox }),
          Waiting: mailbox.pending?.count ?? 0,
          Handling: mailbox.processing?.count,
          Lease: lease && <Held lease={lease} />,
          "Next try": retryAt && <Time of={retryAt} />,
          Log: <Link to={{ page: "log", stream: `mailbox/${target}` }}>Its events</Link>,
        }}
      />
      <h3>Signals</h3>
      <Table
        of={signals}
        cursor="after.signals"
        columns={{
          Signal: ({ reason, payload }) => [reason, jsonView(payload)],
          Sent: ({ at }) => <Time of={at} brief />,
        }}
      />
    </>
  );
}
