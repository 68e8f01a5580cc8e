package cachewall.shop;

import org.jspecify.annotations.Nullable;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.stereotype.Service;

/** Only Spring's own annotations, so this runs on any cache. */
@Service
public class Shops {
    private final ShopTable table;

    Shops(ShopTable table) {
        this.table = table;
    }

    /** cachewall has one loader without {@code sync} too. The caches in the benchmark need it. */
    @Cacheable(cacheNames = "shops", sync = true)
    public @Nullable Shop find(long id) {
        return table.find(id);
    }

    @CacheEvict(cacheNames = "shops", key = "#id")
    public boolean setPrice(long id, int price) {
        return table.setPrice(id, price);
    }
}
