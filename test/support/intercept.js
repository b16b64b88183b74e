// Lets a test stand between the engine and a real store, to time a race or to cause a failure.

/** `replace` is given the open connection, and returns the methods to use in place of its own. */
export function intercepted(store, replace) {
  return {
    async "~open"(...opening) {
      const connection = await store["~open"](...opening);
      return overlaid(connection, replace(connection));
    },
  };
}

/**
 * Calls `hook` with the arguments of one method of every write transaction, before it runs. For
 * "commit", when rows are written and checkpoints are not yet, it is given the transaction.
 */
export function beforeWrite(store, method, hook) {
  return intercepted(store, (connection) => ({
    write: (use, ...rest) =>
      connection.write(
        async (transaction) => {
          const hooked = (...parts) => {
            hook(...parts);
            return transaction[method](...parts);
          };
          const result = await use(overlaid(transaction, { [method]: hooked }));
          if (method === "commit") hook(transaction);
          return result;
        },
        ...rest,
      ),
  }));
}

function overlaid(target, methods) {
  return new Proxy(methods, {
    get(_, key) {
      if (Object.hasOwn(methods, key)) return methods[key];
      const value = target[key];
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}
