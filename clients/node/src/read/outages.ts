// By code, name and text, so that no database driver has to be installed.
const CODES = [
  /^E(AI_AGAIN|CONN(ABORTED|CLOSED|REFUSED|RESET)|(HOST|NET)UNREACH|NOTFOUND|PIPE|SOCKET|TIME(D)?OUT)$/, // Node, mssql
  /^(08...|53...|57014|57P0[123])$/, // PostgreSQL: no connection, no resources, time-out, shutdown
  /^(CONNECT_TIMEOUT|CONNECTION_(CLOSED|DESTROYED|ENDED))$/, // Postgres.js
  /^(PROTOCOL_(CONNECTION_LOST|SEQUENCE_TIMEOUT)|ER_(CON_COUNT_ERROR|QUERY_TIMEOUT|SERVER_SHUTDOWN))$/, // MySQL
  /^P(1001|1002|1008|1017|2024|2037)$/, // Prisma
  /^(SQLITE_BUSY|UND_ERR_(\w+_TIMEOUT|SOCKET))$/, // better-sqlite3, fetch
];
const NAMES = /TimeoutError$|^Sequelize(Connection|Host)|^Mongo(Network|(ose)?ServerSelection)/;
const PG_TEXTS = /^(Connection terminated|Query read timeout|timeout exceeded when trying to connect)/;
const MAX_CAUSES = 8;

/** Tells a failing database from a fault that lies with one key. Looks at the error's causes too. */
export function meansOutage(error: unknown, isOutage: (error: unknown) => boolean, depth = 0): boolean {
  if (isOutage(error)) return true;
  if (typeof error !== "object" || error === null || depth === MAX_CAUSES) return false;
  const { code = "", name = "", message = "", cause } = error as Partial<NodeJS.ErrnoException>;
  return (
    CODES.some((codes) => codes.test(code)) ||
    NAMES.test(name) ||
    PG_TEXTS.test(message) ||
    (cause !== undefined && meansOutage(cause, isOutage, depth + 1))
  );
}
