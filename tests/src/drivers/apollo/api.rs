//! What a person does in Apollo's portal, and what any client asks of its config service.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use ring::hmac;
use serde_json::{Value, json};
use ureq::http::{Method, Request};

use crate::{
    drivers::{ROOT, Site, http},
    eventually,
};

/// The administrator that every new Apollo has.
pub const USER: &str = "apollo";
const ADMINISTRATOR: &str = "apollo:admin";
pub const ENV: &str = "LOCAL";

/// One namespace in one cluster of the app `rules`. Its calls panic on failure.
#[derive(Clone)]
pub struct ApolloApi {
    cluster: String,
    namespace: String,
    shared: Arc<Shared>,
}

struct Shared {
    config_service: String,
    portal: String,
    /// The Open API token, and the secret of the app's access key.
    keys: OnceLock<(String, String)>,
    /// Two releases at once can undo each other's change.
    publishing: Mutex<()>,
}

impl ApolloApi {
    pub(super) fn new(site: &Site) -> Self {
        let shared = Shared {
            config_service: site.address(0),
            portal: format!("http://127.0.0.1:{}", site.ports[0].peer),
            keys: OnceLock::new(),
            publishing: Mutex::default(),
        };
        Self { cluster: "default".into(), namespace: "application".into(), shared: shared.into() }
    }

    /// The token of the Open API.
    pub fn token(&self) -> &str {
        self.shared.keys.get().map_or("", |(token, _)| token)
    }

    /// The secret of the app's access key.
    pub fn secret(&self) -> &str {
        self.shared.keys.get().map_or("", |(_, secret)| secret)
    }

    /// The portal's URL.
    pub fn portal(&self) -> &str {
        &self.shared.portal
    }

    /// The source URL of this namespace, without credentials or a portal.
    pub fn bare_url(&self) -> String {
        let Self { cluster, namespace, shared } = self;
        format!("apollo://{}/{ROOT}/{namespace}?cluster={cluster}", shared.config_service)
    }

    /// The source URL of this namespace, with all that it takes to read and write.
    pub fn url(&self) -> String {
        format!("{}&{}", self.bare_url(), self.credentials())
    }

    pub(super) fn credentials(&self) -> String {
        format!("secret={}&portal={}&token={}", self.secret(), self.portal(), self.token())
    }

    /// Makes a namespace, whose name ends in its format unless that is `properties`.
    pub fn create_namespace(&self, namespace: &str) -> Self {
        let (name, format) = namespace.rsplit_once('.').unwrap_or((namespace, "properties"));
        let body =
            json!({ "appId": ROOT, "name": name, "format": format, "dataChangeCreatedBy": USER });
        self.open_api(Method::POST, &format!("/apps/{ROOT}/appnamespaces"), body).unwrap();
        let made = Self { namespace: namespace.into(), ..self.clone() };
        eventually("the namespace exists", || {
            made.in_namespace(Method::GET, "", Value::Null).is_ok()
        });
        made
    }

    /// Makes a cluster, and gives this namespace there.
    pub fn create_cluster(&self, name: &str) -> Self {
        let body = json!({ "appId": ROOT, "name": name, "dataChangeCreatedBy": USER });
        self.open_api(Method::POST, &format!("/envs/{ENV}/apps/{ROOT}/clusters"), body).unwrap();
        self.in_cluster(name)
    }

    /// This namespace in a cluster that need not exist.
    pub fn in_cluster(&self, name: &str) -> Self {
        Self { cluster: name.into(), ..self.clone() }
    }

    /// A token that has been granted nothing.
    pub fn create_token(&self, name: &str) -> String {
        self.try_create_token(name, 0).unwrap()
    }

    /// This namespace, by a token that may make so many requests a second.
    pub fn limited_to(&self, name: &str, rate: u32) -> Self {
        let token = self.try_create_token(name, rate).unwrap();
        self.grant(&token).unwrap();
        let shared = Shared {
            config_service: self.shared.config_service.clone(),
            portal: self.shared.portal.clone(),
            keys: (token, self.secret().into()).into(),
            publishing: Mutex::default(),
        };
        Self { shared: shared.into(), ..self.clone() }
    }

    /// Saves an item with a comment, and releases nothing.
    pub fn try_draft(&self, key: &str, value: &str, comment: &str) -> Result<()> {
        let body = json!({
            "key": key, "value": value, "comment": comment,
            "dataChangeCreatedBy": USER, "dataChangeLastModifiedBy": USER,
        });
        self.in_namespace(Method::PUT, &format!("/items/{key}?createIfNotExists=true"), body)
            .map(drop)
    }

    /// Saves an item or deletes it, and releases nothing.
    pub fn draft(&self, key: &str, value: Option<&str>) {
        self.try_edit(key, value).unwrap();
    }

    /// Every item as it is being edited: its name, value and comment.
    pub fn drafts(&self) -> Vec<[String; 3]> {
        let namespace = self.in_namespace(Method::GET, "", Value::Null).unwrap();
        let fields = |item: &Value| ["key", "value", "comment"].map(|name| text(&item[name]));
        namespace["items"].as_array().unwrap().iter().map(fields).collect()
    }

    /// Releases every draft, and gives the release's id.
    pub fn release(&self) -> u64 {
        self.try_release().unwrap()["id"].as_u64().unwrap()
    }

    /// Saves an item, and releases the namespace.
    pub fn publish(&self, key: &str, value: &str) {
        self.try_publish(key, Some(value)).unwrap();
    }

    /// What the latest release holds.
    pub fn released(&self) -> BTreeMap<String, String> {
        self.try_released().unwrap()
    }

    /// Takes a release back.
    pub fn roll_back(&self, id: u64) {
        let path = format!("/envs/{ENV}/releases/{id}/rollback?operator={USER}");
        self.open_api(Method::PUT, &path, Value::Null).unwrap();
    }

    /// Gives these addresses and labels another value of one item, and returns the branch's name.
    pub fn start_gray(&self, key: &str, value: &str, ips: &[&str], labels: &[&str]) -> String {
        let call = |method, path: &str, body| self.in_namespace(method, path, body).unwrap();
        let made = call(Method::POST, &format!("/branches?operator={USER}"), Value::Null);
        let branch = text(&made["clusterName"]);
        self.in_cluster(&branch).draft(key, Some(value));
        let rule = json!({ "clientAppId": ROOT, "clientIpList": ips, "clientLabelList": labels });
        let rules = format!("/branches/{branch}/rules?operator={USER}");
        call(Method::PUT, &rules, json!({ "ruleItems": [rule] }));
        call(Method::POST, &format!("/branches/{branch}/releases"), release_form());
        branch
    }

    /// Abandons a gray release.
    pub fn end_gray(&self, branch: &str) {
        let path = format!("/branches/{branch}?operator={USER}");
        self.in_namespace(Method::DELETE, &path, Value::Null).unwrap();
    }

    /// The config service's status and answer for a request that is signed at this time.
    pub fn ask_at(&self, path_and_query: &str, time: SystemTime) -> Result<(u16, Value)> {
        let request =
            Request::get(format!("http://{}{path_and_query}", self.shared.config_service));
        let headers = self.headers_for(path_and_query, time).into_iter();
        exchange(
            headers.fold(request, |request, (name, value)| request.header(name, value)),
            &Value::Null,
        )
    }

    /// The headers that sign such a request.
    pub fn headers_for(&self, path_and_query: &str, time: SystemTime) -> [(&str, String); 2] {
        let millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis().to_string();
        let signed = format!("Apollo {ROOT}:{}", signature(self.secret(), &millis, path_and_query));
        [("Timestamp", millis), ("Authorization", signed)]
    }

    /// Succeeds when the portal reaches the other two services.
    pub(super) fn check(&self) -> Result<()> {
        let environments =
            self.administer(Method::GET, &format!("/apps/{ROOT}/navtree"), Value::Null)?;
        ensure!(environments["entities"][0]["code"] == 200, "it says {environments}");
        Ok(())
    }

    /// Makes the app, with a token and an access key, and releases its empty namespace.
    pub(super) fn set_up(&self) -> Result<()> {
        self.administer(Method::POST, "/apps", owned(ROOT))?;
        let token = self.try_create_token("tests", 0)?;
        self.grant(&token)?;
        let keys = format!("/apps/{ROOT}/envs/{ENV}/accesskeys");
        let author = json!({ "dataChangeCreatedBy": USER, "dataChangeLastModifiedBy": USER });
        let key = self.administer(Method::POST, &keys, author)?;
        self.administer(Method::PUT, &format!("{keys}/{}/enable", key["id"]), Value::Null)?;
        self.shared.keys.get_or_init(|| (token, text(&key["secret"])));
        eventually("the app's namespace exists", || self.try_release().is_ok());
        eventually("the access key is in force", || {
            let unsigned = self
                .ask_at(&format!("/configs/{ROOT}/default/application"), SystemTime::UNIX_EPOCH);
            unsigned.is_ok_and(|(status, _)| status == 401)
        });
        Ok(())
    }

    pub(super) fn try_publish(&self, key: &str, value: Option<&str>) -> Result<()> {
        let _alone = self.shared.publishing.lock();
        self.try_edit(key, value)?;
        self.try_release().map(drop)
    }

    pub(super) fn try_released(&self) -> Result<BTreeMap<String, String>> {
        let mut release = self.in_namespace(Method::GET, "/releases/latest", Value::Null)?;
        let items = release.get_mut("configurations").map_or(json!({}), Value::take);
        Ok(serde_json::from_value(items)?)
    }

    fn try_edit(&self, key: &str, value: Option<&str>) -> Result<()> {
        match value {
            Some(value) => self.try_draft(key, value, ""),
            None if self.drafts().iter().all(|[name, ..]| name != key) => Ok(()),
            None => {
                let path = format!("/items/{key}?operator={USER}");
                self.in_namespace(Method::DELETE, &path, Value::Null).map(drop)
            }
        }
    }

    fn try_release(&self) -> Result<Value> {
        self.in_namespace(Method::POST, "/releases", release_form())
    }

    /// A rate of 0 is no limit.
    fn try_create_token(&self, name: &str, rate: u32) -> Result<String> {
        let mut form = owned(name);
        (form["rateLimitEnabled"], form["rateLimit"]) = ((rate > 0).into(), rate.into());
        Ok(text(&self.administer(Method::POST, "/consumers", form)?["token"]))
    }

    fn grant(&self, token: &str) -> Result<()> {
        let path = format!("/consumers/{token}/assign-role?type=AppRole");
        self.administer(Method::POST, &path, json!({ "appId": ROOT })).map(drop)
    }

    fn in_namespace(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let Self { cluster, namespace, .. } = self;
        let place = format!("/envs/{ENV}/apps/{ROOT}/clusters/{cluster}/namespaces/{namespace}");
        self.open_api(method, &format!("{place}{path}"), body)
    }

    fn open_api(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.call(method, &format!("/openapi/v1{path}"), self.token(), body)
    }

    fn administer(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.call(method, path, &format!("Basic {}", BASE64_STANDARD.encode(ADMINISTRATOR)), body)
    }

    fn call(&self, method: Method, path: &str, authorization: &str, body: Value) -> Result<Value> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.portal()));
        let (status, answer) = exchange(request.header("Authorization", authorization), &body)?;
        ensure!(status == 200, "Apollo answered {status}: {}", answer["message"]);
        Ok(answer)
    }
}

/// What signs a request to a config service.
pub fn signature(secret: &str, millis: &str, path_and_query: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, [millis, path_and_query].join("\n").as_bytes()))
}

fn exchange(request: ureq::http::request::Builder, body: &Value) -> Result<(u16, Value)> {
    let request = request.header("Content-Type", "application/json;charset=UTF-8");
    let mut answer = match request.method_ref() {
        Some(&Method::POST | &Method::PUT) => http().run(request.body(body.to_string())?)?,
        _ => http().run(request.body(())?)?,
    };
    let body = answer.body_mut().read_to_vec().context("reading the answer")?;
    Ok((answer.status().as_u16(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// The form that makes an app, or a user of the Open API.
fn owned(name: &str) -> Value {
    json!({ "appId": name, "name": name, "orgId": "TEST1", "orgName": "tests", "ownerName": USER })
}

fn release_form() -> Value {
    json!({ "releaseTitle": "by hand", "releasedBy": USER })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
