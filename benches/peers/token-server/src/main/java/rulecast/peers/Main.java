package rulecast.peers;

import java.io.PrintStream;
import java.util.Arrays;

/** Runs Java's token server, or clients of it. */
public final class Main {
  /** Each rule's id is its total. Nothing reaches this one, which warms the JVMs up. */
  static final long OPEN = 1_000_000_000;

  private Main() {}

  public static void main(String[] args) {
    // Sentinel prints its logging set-up on standard output.
    PrintStream out = System.out;
    System.setOut(new PrintStream(PrintStream.nullOutputStream()));
    // Exits explicitly, since Netty leaves threads running.
    try {
      if (args[0].equals("serve")) {
        out.println(Server.start(Arrays.stream(args).skip(1).mapToLong(Long::parseLong)));
        System.in.readAllBytes();
      } else if (args[0].equals("interop")) {
        Interop.run(Integer.parseInt(args[1]), args[2], args[3], out);
      } else {
        new Clients(args[1], Long.parseLong(args[2]), Integer.parseInt(args[3])).run(args[0], out);
      }
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }
}
