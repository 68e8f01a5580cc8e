package cachewall.shop.bench;

import java.util.List;
import java.util.function.ToDoubleFunction;

/** Prints Markdown, a row at a time. */
final class Table {
    private final List<String> columns;
    private boolean hasBegun;

    Table(String... columns) {
        this.columns = List.of(columns);
    }

    void row(String cells) {
        if (!hasBegun) {
            System.out.println("\n| " + String.join(" | ", columns) + " |\n" + "|---".repeat(columns.size()) + "|");
            hasBegun = true;
        }
        System.out.println("| " + cells + " |");
    }

    static <T> double median(List<T> rounds, ToDoubleFunction<T> figure) {
        return rounds.stream().mapToDouble(figure).sorted().toArray()[rounds.size() / 2];
    }
}
