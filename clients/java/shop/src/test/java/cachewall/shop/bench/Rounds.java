package cachewall.shop.bench;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** Lets the sides of a comparison take turns, each round begun by another, so that noise falls on all alike. */
final class Rounds {
    interface Turn<S, R> {
        R take(S side) throws Exception;
    }

    private Rounds() {}

    /** Each side's results. */
    static <S, R> List<List<R>> alternate(int rounds, List<S> sides, Turn<S, R> turn) throws Exception {
        var results =
                Stream.<List<R>>generate(ArrayList::new).limit(sides.size()).toList();
        for (var round = 0; round < rounds; round++) {
            for (var i = 0; i < sides.size(); i++) {
                var side = (round + i) % sides.size();
                results.get(side).add(turn.take(sides.get(side)));
            }
        }
        return results;
    }
}
