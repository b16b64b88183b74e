import { describe, expect, test } from "vitest";
import { range } from "../support/observe.ts";
import { allRows, stores } from "../support/stores.ts";
import { workOn } from "../support/work.ts";

const target = "agent:a";
const owner = "host:main";

describe.each(stores)("mailboxes on $name", (store) => {
  async function signalled(...reasons) {
    const work = await workOn(store);
    const { mailboxes } = work.engine;
    const signal = (reason, more?) => mailboxes.signal(target, { reason, ...more });
    for (const reason of reasons) await signal(reason);
    const claim = (options?) => mailboxes.claim(target, { owner, ...options });
    return {
      ...work,
      mailboxes,
      signal,
      claim,
      hold: async (options?) => ({ token: (await claim(options)).lease.token }),
      kept: async (bounds?) =>
        (await allRows((page) => mailboxes.signals(target, page), bounds)).map(
          ({ sequence }) => sequence,
        ),
    };
  }

  test("many signals make one batch, with distinct reasons and refs in first-seen order", async () => {
    const { clock, mailboxes, signal, inMs } = await signalled();
    const pull = { kind: "pull", id: "7" };
    await signal("review", { ref: "b", payload: { round: 1 } });
    await signal("closed", { ref: pull });
    await signal("review", { ref: { id: "7", kind: "pull" } });
    await signal("closed", { ref: "b" });
    clock.advance(1000);

    const mailbox = await signal("asked");

    expect(mailbox).toMatchObject({ createdAt: inMs(-1000), updatedAt: inMs(0) });
    expect(mailbox.pending).toEqual({
      from: 1,
      to: 5,
      count: 5,
      reasons: ["review", "closed", "asked"],
      refs: ["b", pull],
      truncated: false,
      firstAt: inMs(-1000),
      lastAt: inMs(0),
    });
    expect((await mailboxes.signals(target, { to: 1 })).rows).toEqual([
      { target, sequence: 1, reason: "review", ref: "b", payload: { round: 1 }, at: inMs(-1000) },
    ]);
  });

  test("signals from two engines get a gapless sequence, and a full batch says that it left some out", async () => {
    const { site, engine, signal, kept } = await signalled();
    const engines = [engine, await site.open()];
    await Promise.all(
      range(1, 64).map((n) => engines[n % 2].mailboxes.signal(target, { reason: `r${n}` })),
    );
    expect((await signal("r1")).pending.truncated).toBe(false);

    const { pending } = await signal("one too many");

    expect(pending).toMatchObject({ count: 66, truncated: true });
    expect(pending.reasons).toHaveLength(64);
    expect(await kept({ limit: 25 })).toEqual(range(1, 66));
    expect(await kept({ from: 9, to: 11 })).toEqual([9, 10, 11]);
  });

  test("a batch keeps its first 64 refs, and goes on saying that it left some out", async () => {
    const { signal } = await signalled();
    await Promise.all(range(1, 65).map((n) => signal("work", { ref: `r${n}` })));
    expect((await signal("work")).pending).toMatchObject({
      refs: range(1, 64).map((n) => `r${n}`),
      truncated: true,
    });
  });

  test("one batch is processed at a time, while later signals gather behind it", async () => {
    const { mailboxes, signal, claim, hold, eventsOf } = await signalled("one", "two");
    const held = await hold();
    await signal("three");
    expect(await claim()).toBeUndefined();
    expect(await mailboxes.bind(target, { ...held, execution: "run-1" })).toMatchObject({
      execution: "run-1",
      processing: { from: 1, to: 2 },
      pending: { from: 3, to: 3 },
    });
    expect(await eventsOf(() => mailboxes.bind(target, { ...held, execution: "run-1" }))).toEqual(
      [],
    );

    const after = await mailboxes.complete(target, held);

    expect(after).toMatchObject({ processing: null, execution: null, lease: null });
    expect((await claim()).processing).toMatchObject({ from: 3, to: 3, reasons: ["three"] });
    expect(await mailboxes.claim("agent:unknown", { owner })).toBeUndefined();
  });

  test("a released batch goes back ahead of the pending one, and uses no attempt", async () => {
    const { mailboxes, signal, claim, hold } = await signalled("one");
    const held = await hold({ retry: { maxAttempts: 1 } });
    await signal("two");
    await mailboxes.release(target, held);
    expect(await claim()).toMatchObject({
      processing: { from: 1, to: 2, count: 2, reasons: ["one", "two"] },
      lease: { attempt: 1 },
    });
  });

  test("a lease that runs out is taken over at once, and its token then does nothing", async () => {
    const { clock, mailboxes, signal, claim, hold, refused } = await signalled("one");
    const held = await hold({ leaseMs: 1000 });
    await mailboxes.renew(target, { ...held, leaseMs: 2000 });
    await mailboxes.renew(target, { ...held, leaseMs: 1 });
    await signal("two");
    clock.advance(1999);
    expect(await claim()).toBeUndefined();
    clock.advance(1);

    expect(await claim()).toMatchObject({ processing: { from: 1, to: 2 }, lease: { attempt: 2 } });

    const steps = { complete: {}, release: {}, fail: {}, renew: { leaseMs: 1 } };
    for (const [name, rest] of Object.entries({ ...steps, bind: { execution: "late" } })) {
      await refused("lease_lost", () => mailboxes[name](target, { ...held, ...rest }));
    }
  });

  test("a failure waits its delay, and the last attempt parks the mailbox until it is requeued", async () => {
    const { clock, mailboxes, signal, claim, hold, refused } = await signalled("one");
    const retry = { maxAttempts: 2, jitter: 0 };
    await mailboxes.fail(target, { ...(await hold({ retry })), reason: "down" });
    const { message } = await refused("illegal_transition", () => mailboxes.requeue(target));
    expect(message).toContain('the mailbox of "agent:a" is not parked');
    clock.advance(999);
    expect(await claim()).toBeUndefined();
    clock.advance(1);
    await hold({ retry, leaseMs: 1000 });
    clock.advance(1000);

    expect(await mailboxes.claimNext({ owner })).toBeUndefined();
    expect(await signal("two")).toMatchObject({ parked: true, attempts: 2 });
    expect(await claim()).toBeUndefined();

    await mailboxes.requeue(target);
    const { lease, processing } = await claim();
    expect(lease.attempt).toBe(1);
    expect(processing.count).toBe(2);
    const failed = await mailboxes.fail(target, { token: lease.token, final: true });
    expect(failed).toMatchObject({ parked: true, pending: { count: 2 } });
  });

  test("clearing drops what is pending, and keeps the sequence and the batch in process", async () => {
    const { mailboxes, signal, hold, kept, eventsOf } = await signalled("one");
    const held = await hold();
    await signal("dropped");
    expect(await mailboxes.clear(target)).toMatchObject({ pending: null, processing: { to: 1 } });
    expect(await eventsOf(() => mailboxes.clear(target))).toEqual([]);
    await signal("three");

    const { pending } = await mailboxes.release(target, held);

    expect(pending).toMatchObject({ from: 1, to: 3, count: 2, reasons: ["one", "three"] });
    expect(await kept()).toEqual([1, 3]);
  });

  test("clearing forgets failed attempts, unless a batch is in process or the mailbox is parked", async () => {
    const { clock, mailboxes, signal, hold } = await signalled("one");
    const fail = async (held, final?) => mailboxes.fail(target, { ...(await held), final });
    await fail(hold());
    expect(await mailboxes.clear(target)).toMatchObject({ attempts: 0, retryAt: null });

    await signal("two");
    await fail(hold());
    clock.advance(2000);
    const held = await hold();
    await signal("three");
    expect(await mailboxes.clear(target)).toMatchObject({ attempts: 1 });

    await fail(held, true);
    expect(await mailboxes.clear(target)).toMatchObject({ attempts: 2, parked: true });
  });

  test("only an idle mailbox can be removed, and its signals go with it", async () => {
    const { mailboxes, signal, hold, kept, refused } = await signalled("one", "two");
    await refused("illegal_transition", () => mailboxes.remove(target));
    const held = await hold();
    await refused("illegal_transition", () => mailboxes.remove(target));
    await mailboxes.complete(target, held);

    await mailboxes.remove(target);

    expect(await mailboxes.get(target)).toBeUndefined();
    expect(await kept()).toEqual([]);
    await refused("not_found", () => mailboxes.remove(target));
    expect((await signal("anew")).sequence).toBe(1);
  });

  test("a mailbox that waits for its retry does not keep the next from being claimed", async () => {
    const { mailboxes, hold } = await signalled("one");
    await mailboxes.fail(target, await hold());
    await mailboxes.signal("agent:b", { reason: "work" });
    expect((await mailboxes.claimNext({ owner }))?.target).toBe("agent:b");
  });

  test("the mailbox that has waited longest is listed and claimed first, by kind if asked", async () => {
    const { clock, mailboxes } = await signalled();
    for (const one of ["agent:z", "team:b", "agent:a", "agent:z"]) {
      await mailboxes.signal(one, { reason: "work" });
      clock.advance(1);
    }
    const listed = async (filter?) => (await mailboxes.list(filter)).rows.map((row) => row.target);
    expect(await listed({ waiting: true })).toEqual(["agent:z", "team:b", "agent:a"]);
    expect((await mailboxes.claimNext({ owner, kind: "team" })).target).toBe("team:b");
    expect((await mailboxes.claimNext({ owner })).target).toBe("agent:z");
    expect(await listed({ waiting: true })).toEqual(["agent:a"]);
    expect(await listed()).toEqual(["agent:a", "agent:z", "team:b"]);
  });
});
