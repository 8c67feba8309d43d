package rulecast.service;

import com.alibaba.csp.sentinel.spi.Spi;
import com.alibaba.csp.sentinel.transport.command.SimpleHttpCommandCenter;
import com.alibaba.csp.sentinel.transport.command.http.HttpEventTask;
import com.alibaba.csp.sentinel.transport.config.TransportConfig;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;

/** Sentinel's own HTTP and commands, on loopback. Its listener can only bind every interface. */
@Spi(order = Spi.ORDER_HIGHEST)
public final class LoopbackCommandCenter extends SimpleHttpCommandCenter {
  @Override
  public void start() throws IOException {
    int port = Integer.parseInt(TransportConfig.getPort());
    ServerSocket listener = new ServerSocket(port, 100, InetAddress.getLoopbackAddress());
    Thread thread = new Thread(() -> serve(listener));
    thread.setDaemon(true);
    thread.start();
  }

  private static void serve(ServerSocket listener) {
    try {
      while (true) {
        new HttpEventTask(listener.accept()).run();
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
