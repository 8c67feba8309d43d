//! Signing with an Aliyun access key, which MSE takes in the place of a login.

use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use rulecast_core::store::url::{SourceUrl, UrlError};
use serde_json::Value;

pub type Headers = Vec<(&'static str, String)>;

/// It has no `Debug`, as it holds secrets.
pub struct AccessKey {
    id: String,
    secret: String,
    /// Comes with temporary credentials.
    security_token: Option<String>,
    /// With one, the signature is of version 4.
    region: Option<String>,
}

impl AccessKey {
    /// From the URL's options, or else from the variables of the same names.
    pub fn of(url: &SourceUrl) -> Result<Option<Self>, UrlError> {
        let setting = |name: &str| {
            let variable = || std::env::var(format!("RULECAST_{}", name.to_uppercase())).ok();
            let given = url.secret(name).map(String::from).or_else(variable);
            given.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let [id, secret, security_token, region] =
            ["access_key", "secret_key", "security_token", "signing_region"].map(setting);
        let mut sent = id.iter().chain(&security_token);
        if !sent.all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
            let problem = "access_key and security_token have no spaces, and only ASCII characters";
            return Err(UrlError(problem.into()));
        }
        match (id, secret) {
            (Some(id), Some(secret)) => Ok(Some(Self { id, secret, security_token, region })),
            (None, None) if security_token.is_none() => Ok(None),
            _ => Err(UrlError("an access key needs both access_key and secret_key".into())),
        }
    }

    /// The headers of a gRPC request. Those that keep the connection up have none.
    pub fn for_request(&self, kind: &str, body: &Value) -> Headers {
        let field = |name| body[name].as_str().unwrap_or_default();
        match field("serviceName") {
            "" if kind.starts_with("Config") => self.for_configs(field("tenant"), field("group")),
            "" => Headers::new(),
            service => self.for_service(field("groupName"), service),
        }
    }

    /// A listen names neither a tenant nor a group.
    pub fn for_configs(&self, tenant: &str, group: &str) -> Headers {
        let now = SystemTime::now();
        let millis = millis(now);
        let parts: Vec<_> =
            [tenant, group, &millis].into_iter().filter(|part| !part.is_empty()).collect();
        let signature = self.sign(&parts.join("+"), now);
        self.with([
            ("Spas-AccessKey", self.id.clone()),
            ("Timestamp", millis),
            ("Spas-Signature", signature),
        ])
    }

    fn for_service(&self, group: &str, service: &str) -> Headers {
        let now = SystemTime::now();
        let data = format!("{}@@{group}@@{service}", millis(now));
        let signature = self.sign(&data, now);
        self.with([
            ("ak", self.id.clone()),
            ("data", data),
            ("signature", signature),
            ("app", "rulecast".into()),
        ])
    }

    fn with(&self, own: impl Into<Headers>) -> Headers {
        let mut headers = own.into();
        headers.extend(self.region.as_ref().map(|_| ("signatureVersion", "v4".into())));
        headers.extend(self.security_token.clone().map(|token| ("Spas-SecurityToken", token)));
        headers
    }

    fn sign(&self, text: &str, now: SystemTime) -> String {
        let key = self
            .region
            .as_ref()
            .map_or_else(|| self.secret.clone(), |region| self.key_of_the_day(region, now));
        BASE64_STANDARD.encode(mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key.as_bytes(), text))
    }

    fn key_of_the_day(&self, region: &str, now: SystemTime) -> String {
        let time = humantime::format_rfc3339(now).to_string();
        let date = time.split('T').next().unwrap_or_default().replace('-', "");
        let links = [&date, region, "mse-nacos", "aliyun_v4_request"];
        let first = format!("aliyun_v4{}", self.secret).into_bytes();
        BASE64_STANDARD
            .encode(links.iter().fold(first, |key, link| mac(hmac::HMAC_SHA256, &key, link)))
    }
}

fn mac(algorithm: hmac::Algorithm, key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().into()
}

fn millis(time: SystemTime) -> String {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis().to_string()
}
