import type { ConsumerStatus } from "@foldwork/engine";
import type { JSX } from "preact";
import { Act, numberOf, type Subject } from "../parts/action.tsx";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { progressOf } from "../parts/progress.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, reasonView } from "../parts/values.tsx";
import type { PageContext } from "../scene.ts";
import { isSameScope } from "../server.ts";
import { count } from "../words.ts";

export async function consumers(context: PageContext): Promise<JSX.Element> {
  const { server, caller, isPast } = context;
  if (isPast) return <p class="notice">Consumers have no past. Go back to live to see them.</p>;
  // An admin gets each fault in full from `consumers.list`. The status hides the details from callers who see only a part of the store.
  const rows =
    caller.role === "admin"
      ? (await server.client.consumers.list()).rows
      : (await server.client.status()).consumers.filter((one) => isSameScope(one, caller));
  const detail = await detailOf(context, async (_, id) => {
    const consumer = rows.find(({ name }) => name === id);
    return (
      consumer && (
        <>
          <Badge of={{ consumer }} />
          <h2>{id}</h2>
          <Actions consumer={consumer} />
          {await progressOf(context, consumer, { Process: consumer.holder })}
        </>
      )
    );
  });
  return (
    <Split detail={detail}>
      <Table
        of={{ rows }}
        keyOf={({ name }) => name}
        none="There are no consumers."
        columns={{
          Consumer: (consumer) => [
            <Open page="consumers" id={consumer.name} />,
            reasonView({ consumer }),
          ],
          Status: (consumer) => <Badge of={{ consumer }} />,
          Behind: ({ lag }) => count(lag),
        }}
      />
    </Split>
  );
}

const places = { "the start of the log": "start", "the end of the log": "head" } as const;

function Actions({ consumer }: { consumer: ConsumerStatus }): JSX.Element {
  const { name, holder } = consumer;
  const seq = consumer.fault?.seq;
  const on: Subject<ConsumerStatus> = {
    noun: "consumer",
    name,
    row: consumer,
    read: async (client) => (await client.consumers.list()).rows.find((one) => one.name === name),
    essenceOf: ({ fault }) => fault?.seq,
  };
  const about = { on, operation: "consumers.reset" };
  const then = holder
    ? "It goes on at once."
    : "It goes on as soon as a process runs it, which for a partition may be at once.";
  return (
    <div class="actions">
      {seq !== undefined && (
        <>
          <Act
            {...about}
            label="Retry"
            note={`It handles event ${seq} again. ${then}`}
            run={({ consumers }, _, { checkpoint }) =>
              consumers.reset(name, { to: checkpoint, expectedCheckpoint: checkpoint })
            }
          />
          <Act
            {...about}
            label="Skip the event"
            note={`It never handles event ${seq}. ${then}`}
            run={({ consumers }, _, { checkpoint }) =>
              consumers.reset(name, { to: seq, expectedCheckpoint: checkpoint })
            }
          />
        </>
      )}
      <Act
        {...about}
        label="Reset"
        note={`Going back handles events again, with their effects. Going forward skips events. ${then}`}
        fields={[
          {
            name: "place",
            label: "Go to",
            required: true,
            options: [...Object.keys(places), "after a seq"],
          },
          { name: "seq", label: "That seq", kind: "number" },
        ]}
        run={async ({ consumers, head }, { place, seq: given }) => {
          const [named, number] = [
            Object.entries(places).find(([words]) => words === place)?.[1],
            numberOf(given, "The seq"),
          ];
          if ((named === undefined) === (number === undefined))
            throw new Error("Give a seq with “after a seq”, and only with that.");
          const end = await head();
          if ((number ?? 0) > end) throw new Error(`The log ends at seq ${end}.`);
          return consumers.reset(name, { to: named ?? number });
        }}
      />
    </div>
  );
}
