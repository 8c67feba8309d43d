//! Aliyun MSE's access keys. No server that checks them can be installed, so Java's `nacos-client`
//! and our store make the same requests of a plain Nacos, and their headers are compared.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use ring::hmac;
use rulecast::store::Key;
use rulecast_core::sync::keep_announced;
use rulecast_tests::{Center, Process, Product, Setup, eventually};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::{java::checker, site::wait};

const ID: &str = "test-key";
const SECRET: &str = "test-secret";
const REGION: &str = "cn-hangzhou";
const DATA_ID: &str = "shop-flow-prod";
const SERVICE: &str = "shop-fleet-prod.instances";
const KINDS: [&str; 5] = [
    "ConfigQueryRequest",
    "ConfigPublishRequest",
    "ConfigBatchListenRequest",
    "InstanceRequest",
    "ServiceQueryRequest",
];
/// What Java sends with every request, with an access key or without.
const UNRELATED: [&str; 7] = [
    "Client-AppName",
    "Client-RequestTS",
    "Client-RequestToken",
    "exConfigInfo",
    "charset",
    "notify",
    "app",
];

type Headers = BTreeMap<String, String>;

pub fn the_headers_are_javas() {
    let center = Center::start(Product::Nacos);
    center.nacos().create_namespace("dev", "dev");
    // A lasting key in the public namespace; and a temporary one, with version 4, in another.
    for (namespace, is_temporary) in [("", false), ("dev", true)] {
        let [javas, ours] = [from_java, from_rulecast].map(|client| {
            let relay = Relay::to(center.port(0));
            client(&center, &relay, namespace, is_temporary);
            KINDS
                .map(|kind| relay.headers_of(kind).map(|headers| in_general(headers, is_temporary)))
        });
        assert!(javas.iter().all(Option::is_some), "{javas:?}");
        assert_eq!(ours, javas);
    }
}

pub fn a_refused_key_is_named() {
    let center = Center::start_with(Product::Nacos, Setup { auth: true, ..Setup::default() });
    let url = format!("nacos://{}?access_key={ID}&secret_key={SECRET}", center.address());
    let read = wait(rulecast::open_store(&url).unwrap().read(&Key::new(DATA_ID).unwrap()));
    let refusal = read.unwrap_err().to_string();
    assert!(refusal.contains("refused the access key") && !refusal.contains("test-"), "{refusal}");
}

fn from_java(center: &Center, relay: &Relay, namespace: &str, is_temporary: bool) {
    let home = TempDir::new().unwrap();
    let mut properties = format!(
        "serverAddr={}\nnacos.server.grpc.port.offset={}\nnamespace={namespace}\n\
         accessKey={ID}\nsecretKey={SECRET}\ndataId={DATA_ID}\nservice={SERVICE}\n\
         JM.LOG.PATH={home}\nJM.SNAPSHOT.PATH={home}\n",
        center.address(),
        relay.offset,
        home = home.path().display(),
    );
    if is_temporary {
        let credentials = serde_json::json!({
            "AccessKeyId": ID, "AccessKeySecret": SECRET, "SecurityToken": "test-token",
            "Expiration": "2999-01-01T00:00:00Z",
        });
        properties += &format!("signatureRegionId={REGION}\nsecurity.credentials={credentials}\n");
    }
    let mut java =
        Process::spawn(Command::new(checker()).arg("signed-nacos").stdin(Stdio::piped()));
    java.0.stdin.take().unwrap().write_all(properties.as_bytes()).unwrap();
    assert!(java.0.wait().unwrap().success());
}

fn from_rulecast(center: &Center, relay: &Relay, namespace: &str, is_temporary: bool) {
    let (address, offset) = (center.address(), relay.offset);
    let mut url = format!(
        "nacos://{address}/{namespace}?grpc_offset={offset}&access_key={ID}&secret_key={SECRET}"
    );
    if is_temporary {
        url += &format!("&security_token=test-token&signing_region={REGION}");
    }
    let store = rulecast::open_store(&url).unwrap();
    assert!(!format!("{store:?}").contains("test-"));
    let [key, fleet] = [DATA_ID, SERVICE].map(|name| Key::new(name).unwrap());
    wait(store.watch(std::slice::from_ref(&key))).map(drop).unwrap();
    eventually("it has written", || {
        let version = wait(store.read(&key)).unwrap().map(|stored| stored.version);
        wait(store.write(&key, version.as_ref(), b"[ ]")).is_ok()
    });
    let (record, latest) = watch::channel("record".to_owned());
    wait(async {
        tokio::join!(keep_announced(&store, &fleet, "web-1", latest), async {
            while store.records(&fleet).await.unwrap().is_empty() {}
            drop(record);
        })
    });
}

/// The headers with `T` for their time, and each signature replaced by the text that it signs.
fn in_general(mut headers: Headers, is_temporary: bool) -> Headers {
    headers.retain(|name, _| !UNRELATED.contains(&&**name));
    let time = headers.get("Timestamp").or(headers.get("data")).expect("a time")[..13].to_owned();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    assert!(now.abs_diff(time.parse().unwrap()) < 300_000);

    let mac = |algorithm, key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes())
    };
    let mut key = SECRET.to_owned();
    if is_temporary {
        let date = Command::new("date")
            .args(["-u", "+%Y%m%d", "-d", &format!("@{}", &time[..10])])
            .output();
        let date = String::from_utf8(date.unwrap().stdout).unwrap();
        let mut chained = format!("aliyun_v4{SECRET}").into_bytes();
        for link in [date.trim(), REGION, "mse-nacos", "aliyun_v4_request"] {
            chained = mac(hmac::HMAC_SHA256, &chained, link).as_ref().into();
        }
        key = BASE64_STANDARD.encode(chained);
    }
    let texts =
        ["", "SENTINEL_GROUP+", "dev+SENTINEL_GROUP+"].map(|resource| format!("{resource}{time}"));
    let texts: Vec<_> = texts.into_iter().chain(headers.get("data").cloned()).collect();
    for value in headers.values_mut() {
        let signs = |text: &&String| {
            BASE64_STANDARD.encode(mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key.as_bytes(), text))
                == *value
        };
        if let Some(text) = texts.iter().find(signs) {
            *value = format!("signature of {text}");
        }
        *value = value.replace(&time, "T");
    }
    assert!(headers.values().any(|value| value.starts_with("signature of")), "{headers:?}");
    headers
}

/// Stands before Nacos's gRPC port, and keeps what each client sends.
struct Relay {
    /// Its port, less Nacos's HTTP port.
    offset: i32,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    fn to(http_port: u16) -> Self {
        let (listener, sent) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let offset = i32::from(listener.local_addr().unwrap().port()) - i32::from(http_port);
        let kept = sent.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().take(10).flatten() {
                let mut server = TcpStream::connect(("127.0.0.1", http_port + 1000)).unwrap();
                let (mut answers, mut back) =
                    (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut answers, &mut back));
                let kept = kept.clone();
                thread::spawn(move || {
                    let mut buffer = [0; 65_536];
                    while let Ok(length @ 1..) = client.read(&mut buffer) {
                        kept.lock().extend(&buffer[..length]);
                        let _ = server.write_all(&buffer[..length]);
                    }
                    server.shutdown(std::net::Shutdown::Both)
                });
            }
        });
        Self { offset, sent }
    }

    /// The headers of the first request of this kind. In Protobuf they are the fields numbered 7
    /// that follow its name, each a name and a value, and all of them shorter than 128 bytes.
    fn headers_of(&self, kind: &str) -> Option<Headers> {
        let sent = self.sent.lock();
        let name = [&[0x1a, kind.len() as u8], kind.as_bytes()].concat();
        let start = sent.windows(name.len()).position(|window| window == name)?;
        let (mut rest, mut headers) = (&sent[start + name.len()..], Headers::new());
        let field =
            |bytes: &[u8]| String::from_utf8_lossy(&bytes[2..][..bytes[1].into()]).into_owned();
        while let [0x3a, length, after @ ..] = rest {
            let (entry, name) = (&after[..usize::from(*length)], field(after));
            headers.insert(name.clone(), field(&entry[2 + name.len()..]));
            rest = &after[entry.len()..];
        }
        Some(headers)
    }
}
