//! Every app at once. The breakers have a route of their own, as instances may be slow to answer.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Json, extract::State};
use futures_util::{StreamExt, stream};
use rulecast::{
    control::{Control, Place},
    status::Message,
};
use serde::Serialize;

use crate::{
    error::{Answer, ApiError},
    places::{AT_ONCE, Places},
    status::Summary,
    window::{NAMES, Slice},
};

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AppSummary {
    place: Place,
    summary: Option<Summary>,
    /// Why there is none.
    error: Option<Message>,
    /// The layers that its instances inherit. Each has a summary of its own.
    inherits: BTreeSet<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AppBreakers {
    place: Place,
    /// The resources whose breaker is not closed on some instance.
    open: Slice<String>,
    /// How many instances did not say.
    silent: usize,
}

pub async fn apps(State(places): State<Arc<Places>>) -> Answer<Vec<AppSummary>> {
    let ask = |control: Control| async move {
        let (place, status) = (control.layout().into(), control.layer_status().await);
        let error = status.as_ref().err().map(|error| error.message());
        let instances = status.iter().flat_map(|status| &status.instances);
        let inherits = instances.flat_map(|one| &one.inherits).map(ToString::to_string).collect();
        AppSummary { place, summary: status.ok().map(Into::into), error, inherits }
    };
    Ok(Json(of_each(&places, ask).await?))
}

/// An app whose instances cannot be listed is left out.
pub async fn breakers(State(places): State<Arc<Places>>) -> Answer<Vec<AppBreakers>> {
    let ask = |control: Control| async move {
        let breakers = control.open_breakers().await.ok()?;
        let open = Slice::first(NAMES, breakers.open.into_keys().collect());
        Some(AppBreakers { place: control.layout().into(), open, silent: breakers.silent })
    };
    Ok(Json(of_each(&places, ask).await?.into_iter().flatten().collect()))
}

async fn of_each<F: Future>(
    places: &Places,
    ask: impl Fn(Control) -> F,
) -> Result<Vec<F::Output>, ApiError> {
    let controls = places.controls(&places.list().await?.places);
    Ok(stream::iter(controls).map(ask).buffered(AT_ONCE).collect().await)
}
