package rulecast.peers;

import java.util.Arrays;
import java.util.SplittableRandom;

/** Hands out prepared values in turn, for ever. */
final class Cycle<T> {
  private final T[] values;
  private int position;

  Cycle(T[] values) {
    this.values = values;
  }

  /** 2^20 keys below a million, skewed to the small ones, each boxed as an argument list. */
  static Cycle<Object[]> ofSkewedArguments() {
    // SplittableRandom is splitmix64, and nextDouble takes its top 53 bits.
    SplittableRandom random = new SplittableRandom(42);
    Object[][] arguments = new Object[1 << 20][];
    Arrays.setAll(arguments, i -> new Object[] {(long) Math.pow(1e6, random.nextDouble())});
    return new Cycle<>(arguments);
  }

  T next() {
    T value = values[position];
    position = position + 1 == values.length ? 0 : position + 1;
    return value;
  }
}
