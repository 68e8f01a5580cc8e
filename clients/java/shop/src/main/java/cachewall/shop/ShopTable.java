package cachewall.shop;

import static java.util.stream.Collectors.toMap;

import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;

@Repository
public class ShopTable {
    private final JdbcClient database;

    ShopTable(JdbcClient database) {
        this.database = database;
    }

    @Nullable
    Shop find(long id) {
        return database.sql("select * from shops where id = ?")
                .param(id)
                .query(Shop.class)
                .optional()
                .orElse(null);
    }

    Map<Long, Shop> findAll(List<Long> ids) {
        var shops = database.sql("select * from shops where id in (:ids)")
                .param("ids", ids)
                .query(Shop.class)
                .list();
        return shops.stream().collect(toMap(Shop::id, shop -> shop));
    }

    List<Long> idsOnPage(int page, int size) {
        return ids("select id from shops order by id offset ? limit ?", (long) page * size, size);
    }

    List<Long> idsAfter(long id, int count) {
        return ids("select id from shops where id > ? order by id limit ?", id, count);
    }

    private List<Long> ids(String sql, Object... params) {
        return database.sql(sql)
                .params(params)
                .query((row, _) -> row.getLong("id"))
                .list();
    }

    Shop insert(String name, int price) {
        return database.sql("insert into shops (name, price) values (?, ?) returning *")
                .params(name, price)
                .query(Shop.class)
                .single();
    }

    boolean setPrice(long id, int price) {
        return database.sql("update shops set price = ? where id = ?")
                        .params(price, id)
                        .update()
                == 1;
    }

    /** The lock is granted when each open writer has ended, and is given back at once. */
    void awaitOpenWrites() {
        database.sql("do $$ begin lock table shops in share mode; end $$").update();
    }
}
