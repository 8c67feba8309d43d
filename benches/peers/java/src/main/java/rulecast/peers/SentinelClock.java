package rulecast.peers;

import com.alibaba.csp.sentinel.slots.statistic.base.LeapArray;
import com.alibaba.csp.sentinel.slots.statistic.base.WindowWrap;
import com.alibaba.csp.sentinel.util.AssertUtil;
import com.alibaba.csp.sentinel.util.TimeUtil;
import java.lang.reflect.Field;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Steers Sentinel's clock, which has no public controls. */
final class SentinelClock {
  private static final TimeUtil CLOCK = TimeUtil.instance();

  private SentinelClock() {}

  /** Turns on the faster, cached clock now. Sentinel does so itself after 3 s of load. */
  static void startCaching() throws ReflectiveOperationException {
    field("state").set(CLOCK, TimeUtil.STATE.PREPARE);
  }

  /** Fails if Sentinel has gone back to its slower clock, as it does after a quiet spell. */
  static void checkCaching() {
    AssertUtil.assertState(CLOCK.getState() == TimeUtil.STATE.RUNNING, "the cached clock is off");
  }

  /** Stops the clock for good, by parking its ticking thread at its next reading. */
  @SuppressWarnings("unchecked")
  static void stop() throws ReflectiveOperationException, InterruptedException {
    LeapArray<Object> readings = (LeapArray<Object>) field("statistics").get(CLOCK);
    CountDownLatch parked = new CountDownLatch(1);
    field("statistics")
        .set(
            CLOCK,
            new LeapArray<Object>(1, 1000) {
              @Override
              public WindowWrap<Object> currentWindow(long now) {
                while (Thread.currentThread().getName().equals("sentinel-time-tick-thread")) {
                  parked.countDown();
                  LockSupport.park();
                }
                return readings.currentWindow(now);
              }

              @Override
              public Object newEmptyBucket(long now) {
                return readings.newEmptyBucket(now);
              }

              @Override
              protected WindowWrap<Object> resetWindowTo(WindowWrap<Object> window, long start) {
                return window.resetTo(start);
              }
            });
    AssertUtil.assertState(parked.await(5, TimeUnit.SECONDS), "the clock did not stop");
    field("state").set(CLOCK, TimeUtil.STATE.RUNNING);
  }

  /** Moves a stopped clock forward. */
  static void advance(long millis) throws ReflectiveOperationException {
    field("currentTimeMillis").setLong(CLOCK, CLOCK.getTime() + millis);
  }

  private static Field field(String name) throws NoSuchFieldException {
    Field field = TimeUtil.class.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
