package rulecast.peers;

import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.server.codec.netty.NettyRequestDecoder;
import com.alibaba.csp.sentinel.cluster.server.codec.netty.NettyResponseEncoder;
import com.alibaba.csp.sentinel.cluster.server.config.ClusterServerConfigManager;
import com.alibaba.csp.sentinel.cluster.server.config.ServerFlowConfig;
import com.alibaba.csp.sentinel.cluster.server.connection.ConnectionPool;
import com.alibaba.csp.sentinel.cluster.server.handler.TokenServerHandler;
import com.alibaba.csp.sentinel.init.InitExecutor;
import com.alibaba.csp.sentinel.slots.block.ClusterRuleConstant;
import com.alibaba.csp.sentinel.slots.block.flow.ClusterFlowConfig;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LengthFieldPrepender;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Set;
import java.util.stream.LongStream;

/**
 * Sentinel's token server on loopback. Its own listener can only bind every interface, so this one
 * puts Sentinel's codecs and handler behind another.
 */
final class Server {
  static final String NAMESPACE = "bench";

  private Server() {}

  /** Serves a rule for each total, and returns the port. */
  static int start(LongStream totals) throws InterruptedException {
    int port = listen(0);
    ClusterFlowRuleManager.loadRules(
        NAMESPACE,
        LongStream.concat(totals, LongStream.of(Main.OPEN)).mapToObj(Server::rule).toList());
    return port;
  }

  /** Serves on this port, or with 0 on any, and returns the port. */
  static int listen(int port) throws InterruptedException {
    InitExecutor.doInit();
    ClusterServerConfigManager.loadServerNamespaceSet(Set.of(NAMESPACE));
    ClusterServerConfigManager.loadGlobalFlowConfig(
        new ServerFlowConfig().setMaxAllowedQps(Main.OPEN));

    ConnectionPool connections = new ConnectionPool();
    Channel listener =
        new ServerBootstrap()
            .group(new NioEventLoopGroup(1), new NioEventLoopGroup())
            .channel(NioServerSocketChannel.class)
            .childOption(ChannelOption.TCP_NODELAY, true)
            .childHandler(
                new ChannelInitializer<>() {
                  @Override
                  protected void initChannel(Channel channel) {
                    channel
                        .pipeline()
                        .addLast(
                            new LengthFieldBasedFrameDecoder(1024, 0, 2, 0, 2),
                            new NettyRequestDecoder(),
                            new LengthFieldPrepender(2),
                            new NettyResponseEncoder(),
                            new TokenServerHandler(connections));
                  }
                })
            .bind(InetAddress.getLoopbackAddress(), port)
            .sync()
            .channel();
    return ((InetSocketAddress) listener.localAddress()).getPort();
  }

  private static FlowRule rule(long total) {
    ClusterFlowConfig config =
        new ClusterFlowConfig()
            .setFlowId(total)
            .setThresholdType(ClusterRuleConstant.FLOW_THRESHOLD_GLOBAL);
    return new FlowRule("r").setCount(total).setClusterMode(true).setClusterConfig(config);
  }
}
