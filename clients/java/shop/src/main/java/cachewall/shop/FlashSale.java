package cachewall.shop;

import cachewall.spring.Locked;
import cachewall.spring.RateLimited;
import org.springframework.dao.OptimisticLockingFailureException;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
class FlashSale {
    enum Outcome {
        ORDERED,
        ALREADY_ORDERED,
        SOLD_OUT,
        NO_SUCH_SALE
    }

    private final JdbcClient database;

    FlashSale(JdbcClient database) {
        this.database = database;
    }

    /** It reads, decides and writes, which works only while the lock keeps other buyers out. */
    @RateLimited(key = "'orders:' + #buyer", limit = 5, period = "1m")
    @Locked(value = "'sale:' + #sale", ttl = "3s", maxWait = "5s")
    @Transactional
    Outcome order(long sale, long buyer) {
        var stock = database.sql("select stock from sales where id = ?")
                .param(sale)
                .query(Integer.class)
                .optional();
        if (stock.isEmpty()) {
            return Outcome.NO_SUCH_SALE;
        }
        if (!database.sql("select from orders where sale = ? and buyer = ?")
                .params(sale, buyer)
                .query()
                .listOfRows()
                .isEmpty()) {
            return Outcome.ALREADY_ORDERED;
        }
        if (stock.get() == 0) {
            return Outcome.SOLD_OUT;
        }
        database.sql("insert into orders (sale, buyer) values (?, ?)")
                .params(sale, buyer)
                .update();
        // A flush or a failover can take a lock from its holder, so the database has the last word.
        if (database.sql("update sales set stock = stock - 1 where id = ? and stock = ?")
                        .params(sale, stock.get())
                        .update()
                == 0) {
            throw new OptimisticLockingFailureException("Two buyers held the lock of sale " + sale);
        }
        return Outcome.ORDERED;
    }
}
