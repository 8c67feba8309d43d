import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.ACL;
import org.apache.zookeeper.data.Id;
import org.apache.zookeeper.server.auth.DigestAuthenticationProvider;

/**
 * Runs one command a line, {@code SERVER VERB PATH BASE64}, as the user in its argument.
 *
 * <p>It stands in for zkCli, whose commands cannot hold a line break.
 */
public final class ZkShell {
  private static ZooKeeper client;

  public static void main(String[] arguments) throws Exception {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    String server = null;
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ", 4);
      if (!words[0].equals(server)) {
        if (client != null) {
          client.close();
        }
        server = words[0];
        client = new ZooKeeper(server, 10_000, event -> {});
        client.addAuthInfo("digest", arguments[0].getBytes(UTF_8));
      }
      try {
        byte[] answer = run(words[1], words[2], Base64.getDecoder().decode(words[3]), arguments[0]);
        System.out.println("ok:" + Base64.getEncoder().encodeToString(answer));
      } catch (KeeperException.NoNodeException missing) {
        System.out.println("missing:");
      } catch (KeeperException failure) {
        server = null;
        System.out.println("failed:" + failure.getMessage());
      }
    }
  }

  private static byte[] run(String verb, String path, byte[] data, String user) throws Exception {
    switch (verb) {
      case "get" -> {
        client.sync(path, (code, synced, context) -> {}, null);
        return client.getData(path, false, null);
      }
      case "set" -> set(path, data);
      case "delete" -> client.delete(path, -1);
      case "guard" -> {
        List<ACL> acl = new ArrayList<>();
        acl.add(grant(ZooDefs.Perms.ALL, user));
        String[] readerAndMember = new String(data, UTF_8).split(" ");
        acl.add(grant(ZooDefs.Perms.READ, readerAndMember[0]));
        acl.add(grant(ZooDefs.Perms.ALL & ~ZooDefs.Perms.ADMIN, readerAndMember[1]));
        client.create(path, new byte[0], acl, CreateMode.PERSISTENT);
      }
      default -> throw new IllegalArgumentException(verb);
    }
    return new byte[0];
  }

  /** Creates what is missing, with the ACL of its parent. */
  private static void set(String path, byte[] data) throws Exception {
    try {
      client.setData(path, data, -1);
    } catch (KeeperException.NoNodeException missing) {
      String parent = path.substring(0, Math.max(1, path.lastIndexOf('/')));
      if (client.exists(parent, false) == null) {
        set(parent, new byte[0]);
      }
      client.create(path, data, client.getACL(parent, null), CreateMode.PERSISTENT);
    }
  }

  private static ACL grant(int permissions, String user) throws Exception {
    return new ACL(permissions, new Id("digest", DigestAuthenticationProvider.generateDigest(user)));
  }
}
