package rulecast.peers;

import com.alibaba.csp.sentinel.datasource.FileRefreshableDataSource;
import java.nio.file.Files;
import java.nio.file.Path;

/** The time from a file's write to its rules being in force. */
final class FileReload {
  private static final long DEFAULT_POLL_MILLIS = 3000;

  private FileReload() {}

  static double medianMillis(long millis) throws Exception {
    Path file = Files.createTempFile("flow", ".json");
    Files.writeString(file, FlowDocument.write(FlowDocument.RULES_IN_1_KB, 1));
    Enforcement enforcement =
        new Enforcement(new FileRefreshableDataSource<>(file.toFile(), FlowDocument::parse));
    Samples.Step write =
        count -> {
          // Each step starts at a poll. Thirds of the period in turn steady a small sample.
          double phase = (count % 3 + Math.random()) / 3;
          Thread.sleep((long) (phase * DEFAULT_POLL_MILLIS));
          Files.writeString(file, FlowDocument.write(FlowDocument.RULES_IN_1_KB, count));
          long written = System.nanoTime();
          return enforcement.nanoTimeOf(count) - written;
        };
    write.nanos(3); // Ends at a poll, as every later step does.
    return new Samples(write).medianMillis(millis);
  }
}
