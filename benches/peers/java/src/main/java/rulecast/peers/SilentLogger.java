package rulecast.peers;

import com.alibaba.csp.sentinel.log.LogTarget;
import com.alibaba.csp.sentinel.log.Logger;
import com.alibaba.csp.sentinel.log.RecordLog;

/** Replaces Sentinel's logger, which formats every rule of every load whatever its level. */
@LogTarget(RecordLog.LOGGER_NAME)
public final class SilentLogger implements Logger {

  @Override
  public void trace(String format, Object... arguments) {}

  @Override
  public void trace(String message, Throwable cause) {}

  @Override
  public void debug(String format, Object... arguments) {}

  @Override
  public void debug(String message, Throwable cause) {}

  @Override
  public void info(String format, Object... arguments) {}

  @Override
  public void info(String message, Throwable cause) {}

  @Override
  public void warn(String format, Object... arguments) {}

  @Override
  public void warn(String message, Throwable cause) {
    cause.printStackTrace();
  }

  @Override
  public void error(String format, Object... arguments) {}

  @Override
  public void error(String message, Throwable cause) {
    cause.printStackTrace();
  }
}
