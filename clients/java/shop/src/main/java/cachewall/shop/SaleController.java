package cachewall.shop;

import cachewall.shop.FlashSale.Outcome;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
class SaleController {
    private final FlashSale sales;

    SaleController(FlashSale sales) {
        this.sales = sales;
    }

    @PutMapping("/sales/{sale}/orders/{buyer}")
    ResponseEntity<Outcome> order(@PathVariable long sale, @PathVariable long buyer) {
        var outcome = sales.order(sale, buyer);
        var status = switch (outcome) {
            case ORDERED -> HttpStatus.CREATED;
            case ALREADY_ORDERED -> HttpStatus.OK;
            case SOLD_OUT -> HttpStatus.GONE;
            case NO_SUCH_SALE -> HttpStatus.NOT_FOUND;
        };
        return ResponseEntity.status(status).body(outcome);
    }
}
