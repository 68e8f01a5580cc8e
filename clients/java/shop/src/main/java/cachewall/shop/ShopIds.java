package cachewall.shop;

import cachewall.IdSource;
import org.jspecify.annotations.Nullable;

/** What the id filter is built from. */
record ShopIds(ShopTable table) implements IdSource {
    @Override
    public @Nullable Page idsAfter(@Nullable String mark) {
        var ids = table.idsAfter(mark == null ? 0 : Long.parseLong(mark), 10_000);
        return ids.isEmpty() ? null : new Page(ids, ids.getLast().toString());
    }

    @Override
    public void awaitOpenInserts() {
        table.awaitOpenWrites();
    }
}
