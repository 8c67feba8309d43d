//! A TCP proxy that fails in the ways that networks do.

use std::{
    net,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{self, copy_bidirectional},
    net::{TcpListener, TcpStream},
    runtime::{self, Runtime},
    sync::broadcast,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;

use crate::{
    Login,
    ports::{NACOS_OFFSET, Ports},
};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Stall(Duration),
    Silence,
    Close,
}

struct Shared {
    /// What happens to new connections.
    standing: Mutex<Option<Fault>>,
    /// What happens to those that exist.
    sudden: broadcast::Sender<Fault>,
    open: AtomicUsize,
    accepted: AtomicUsize,
    sent: Mutex<Sent>,
    /// How many of those packets held the writer's password, or the wrong one.
    logins: AtomicUsize,
    tls: Option<TlsAcceptor>,
}

/// What clients have sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    /// How often anything arrived.
    pub packets: usize,
    /// How much.
    pub bytes: usize,
}

impl Sent {
    fn add(&mut self, bytes: &[u8]) {
        self.packets += usize::from(!bytes.is_empty());
        self.bytes += bytes.len();
    }
}

/// The way from an instance to one server. The center's independent client does not take it.
pub struct Proxy {
    pub(crate) url: String,
    pub(crate) ports: Ports,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Proxy {
    /// Forwards to `target`, and likewise to the gRPC port that Nacos has above it.
    pub(crate) fn start(target: u16, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let ports = Ports::reserve();
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let sudden = broadcast::Sender::new(1024);
        let shared = Arc::new(Shared {
            standing: None.into(),
            sudden,
            open: 0.into(),
            accepted: 0.into(),
            sent: Mutex::default(),
            logins: 0.into(),
            tls,
        });
        for offset in [0, NACOS_OFFSET] {
            let listener = bind(ports.plain + offset)?;
            listener.set_nonblocking(true)?;
            runtime.spawn(accept(listener, target + offset, shared.clone()));
        }
        Ok(Self { url: String::new(), ports, shared, runtime: Some(runtime) })
    }

    /// The center's source URL, by way of this proxy.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The `host:port` in that URL.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.plain)
    }

    /// Drops everything and closes nothing. The connections that this touches never recover.
    pub fn silence(&self) {
        self.impose(Fault::Silence);
    }

    /// Closes every connection, and each new one at once.
    pub fn refuse(&self) {
        self.impose(Fault::Close);
    }

    /// Holds up the traffic of the open connections for a while, and loses none of it.
    pub fn stall(&self, time: Duration) {
        let _ = self.shared.sudden.send(Fault::Stall(time));
    }

    /// Lets new connections through again.
    pub fn resume(&self) {
        *self.shared.standing.lock() = None;
    }

    /// How many connections are open, the silenced ones included.
    pub fn connections(&self) -> usize {
        self.shared.open.load(SeqCst)
    }

    /// How many connections have been made so far.
    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    /// What clients have sent so far.
    pub fn sent(&self) -> Sent {
        *self.shared.sent.lock()
    }

    /// How often the writer has tried to log in, without TLS.
    pub fn logins(&self) -> usize {
        self.shared.logins.load(SeqCst)
    }

    fn impose(&self, fault: Fault) {
        *self.shared.standing.lock() = Some(fault);
        let _ = self.shared.sudden.send(fault);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Unlike a plain drop, this is allowed in async code.
        self.runtime.take().map(Runtime::shutdown_background).unwrap_or_default();
    }
}

/// The socket that showed the port to be free may live on for a moment, in a child process that
/// another test is just starting.
pub(crate) fn bind(port: u16) -> io::Result<net::TcpListener> {
    let attempt = || net::TcpListener::bind(("127.0.0.1", port));
    for _ in 0..200 {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                std::thread::sleep(Duration::from_millis(10))
            }
            outcome => return outcome,
        }
    }
    attempt()
}

async fn accept(listener: net::TcpListener, target: u16, shared: Arc<Shared>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (client, _) = listener.accept().await?;
        let shared = shared.clone();
        tokio::spawn(async move {
            shared.accepted.fetch_add(1, SeqCst);
            shared.open.fetch_add(1, SeqCst);
            serve(client, target, &shared).await;
            shared.open.fetch_sub(1, SeqCst);
        });
    }
}

async fn serve(client: TcpStream, target: u16, shared: &Shared) {
    let mut sudden = shared.sudden.subscribe();
    let mut fault = *shared.standing.lock();
    let mut traffic = pin!(forward(client, target, shared));
    let mut silenced = false;
    loop {
        match fault {
            Some(Fault::Close) => return,
            Some(Fault::Silence) => silenced = true,
            Some(Fault::Stall(time)) => tokio::time::sleep(time).await,
            None => {}
        }
        tokio::select! {
            biased;
            next = sudden.recv() => fault = next.ok(),
            _ = &mut traffic, if !silenced => return,
        }
    }
}

async fn forward(client: TcpStream, target: u16, shared: &Shared) -> io::Result<(u64, u64)> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut client = InspectReader::new(client, |bytes| {
        shared.sent.lock().add(bytes);
        shared.logins.fetch_add(holds_a_password(bytes).into(), SeqCst);
    });
    match &shared.tls {
        Some(tls) => copy_bidirectional(&mut tls.accept(client).await?, &mut server).await,
        None => copy_bidirectional(&mut client, &mut server).await,
    }
}

fn holds_a_password(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let mut logins = [Login::Writer, Login::Wrong].into_iter().filter_map(Login::credentials);
    logins.any(|(_, password)| text.contains(password))
}
