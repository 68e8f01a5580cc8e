package cachewall.shop;

import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
public class ShopController {
    private final Shops shops;

    ShopController(Shops shops) {
        this.shops = shops;
    }

    @GetMapping("/shops/{id}")
    ResponseEntity<Shop> find(@PathVariable long id) {
        return ResponseEntity.ofNullable(shops.find(id));
    }

    @PutMapping("/shops/{id}")
    ResponseEntity<Void> setPrice(@PathVariable long id, @RequestParam int price) {
        return new ResponseEntity<>(shops.setPrice(id, price) ? HttpStatus.NO_CONTENT : HttpStatus.NOT_FOUND);
    }
}
