//! TLS options in zookeeper-client's terms.

use rulecast_core::store::{StoreError, url::Tls};
use rustls::crypto::aws_lc_rs;
use zookeeper_client::TlsOptions;

pub fn options(tls: &Tls) -> Result<TlsOptions, StoreError> {
    // The client uses the process's default provider, and rustls panics if it has to choose
    // between two. A provider that the program has installed stays.
    let _ = aws_lc_rs::default_provider().install_default();

    let pem = tls.read()?;
    let options = TlsOptions::new().with_pem_ca(&pem.ca.unwrap_or_else(system_authorities));
    match pem.identity {
        Some((cert, key)) => options.and_then(|options| options.with_pem_identity(&cert, &key)),
        None => options,
    }
    .map_err(|error| StoreError::Refused(format!("TLS: {error}")))
}

fn system_authorities() -> String {
    let certs = rustls_native_certs::load_native_certs().certs;
    certs.iter().map(|cert| pem::encode(&pem::Pem::new("CERTIFICATE", cert.to_vec()))).collect()
}
