package rulecast.peers;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Repeats a timed step and takes the median. */
final class Samples {
  /** One step, which is given a number that no other step gets, and returns its nanoseconds. */
  interface Step {
    long nanos(int number) throws Exception;
  }

  private final Step step;
  private int number = 1000;

  Samples(Step step) {
    this.step = step;
  }

  /** Runs the step for about {@code millis}, and at least three times. */
  double medianMillis(long millis) throws Exception {
    List<Long> nanos = new ArrayList<>();
    long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
    while (nanos.size() < 3 || System.nanoTime() < end) {
      nanos.add(step.nanos(number++));
    }
    nanos.sort(null);
    return (nanos.get((nanos.size() - 1) / 2) + nanos.get(nanos.size() / 2)) / 2e6;
  }

  /** The same, after a run that is thrown away. */
  double warmMedianMillis(long millis) throws Exception {
    medianMillis(Math.max(2000, millis));
    return medianMillis(millis);
  }
}
