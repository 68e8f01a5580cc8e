package cachewall.shop;

import cachewall.Cachewall;
import cachewall.IdFilter;
import cachewall.Row;
import cachewall.RowCache;
import cachewall.spring.RowCaches;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** What annotations cannot say: pages, tags and the id filter. It shares its entries with {@link Shops}. */
@Service
class Catalog {
    private static final int PAGE_SIZE = 20;
    private static final String ALL_PAGES = "shop-pages";

    private final ShopTable table;
    private final Cachewall cachewall;
    private final IdFilter ids;
    private final RowCache<Long, Shop> shops;
    private final RowCache<Integer, List<Long>> pages;

    Catalog(ShopTable table, Cachewall cachewall, RowCaches caches) {
        this.table = table;
        this.cachewall = cachewall;
        ids = cachewall.idFilter("shop-ids", 100_000, new ShopIds(table));
        shops = caches.<Long, Shop>get("shops", Shop.class).filteredBy(ids);
        pages = caches.get("pages", new ParameterizedTypeReference<List<Long>>() {});
    }

    /** A page holds only ids, so a new price has one entry to evict. */
    List<Shop> page(int number) {
        var onPage = pages.getTagged(number, _ -> Row.of(table.idsOnPage(number, PAGE_SIZE), ALL_PAGES));
        return shops.getMany(Objects.requireNonNull(onPage), table::findAll).stream()
                .filter(Objects::nonNull)
                .toList();
    }

    /** Price robots try every id. The filter turns away those that never existed, with no query. */
    Optional<Integer> price(long id) {
        return Optional.ofNullable(shops.get(id, table::find)).map(Shop::price);
    }

    /** The purges take effect after the commit. */
    @Transactional
    Shop open(String name, int price) {
        var shop = table.insert(name, price);
        ids.add(shop.id());
        shops.purge(shop.id()); // It may be cached as "no such row".
        cachewall.purgeTags(ALL_PAGES);
        return shop;
    }
}
