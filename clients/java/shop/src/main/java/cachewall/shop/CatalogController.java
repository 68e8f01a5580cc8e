package cachewall.shop;

import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

@RestController
class CatalogController {
    private final Catalog catalog;

    CatalogController(Catalog catalog) {
        this.catalog = catalog;
    }

    @GetMapping("/shops")
    List<Shop> page(@RequestParam(defaultValue = "0") int page) {
        if (page < 0) {
            throw new ResponseStatusException(HttpStatus.BAD_REQUEST, "Pages start at 0.");
        }
        return catalog.page(page);
    }

    @GetMapping("/shops/{id}/price")
    ResponseEntity<Integer> price(@PathVariable long id) {
        return ResponseEntity.of(catalog.price(id));
    }

    @PostMapping("/shops")
    @ResponseStatus(HttpStatus.CREATED)
    Shop open(@RequestParam String name, @RequestParam int price) {
        return catalog.open(name, price);
    }
}
