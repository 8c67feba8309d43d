//! A throwaway certificate authority.

use std::{fs, path::Path, sync::Arc};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

/// Writes `ca.pem`, and `NAME.pem` and `NAME.key` for a server and a client that it has signed.
/// `stranger.pem` is an authority that has signed neither.
pub fn issue(directory: &Path) -> Result<()> {
    let authority = |name: &str| -> Result<_> {
        let mut params = named(name)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        fs::write(directory.join(format!("{name}.pem")), issuer.pem())?;
        Ok(issuer)
    };
    authority("stranger")?;
    let issuer = authority("ca")?;
    for name in ["server", "client"] {
        let key = KeyPair::generate()?;
        let certificate = named(name)?.signed_by(&key, &issuer)?.pem();
        fs::write(directory.join(format!("{name}.pem")), certificate)?;
        fs::write(directory.join(format!("{name}.key")), key.serialize_pem())?;
    }
    Ok(())
}

fn named(name: &str) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

/// Serves the server's certificate, and asks for a client's.
pub fn acceptor(directory: &Path) -> Result<TlsAcceptor> {
    #[allow(deprecated, reason = "the provider that the stores use")]
    let provider = Arc::new(ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(directory.join("ca.pem"))?)?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.build()?)
        .with_single_cert(
            vec![CertificateDer::from_pem_file(directory.join("server.pem"))?],
            PrivateKeyDer::from_pem_file(directory.join("server.key"))?,
        )?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
