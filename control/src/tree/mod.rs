//! Rules from a directory, such as a git checkout: `APP/ENV/KIND.yaml`, or `APP/KIND.yaml`.
//!
//! ```
//! # use rulecast_control::{Apps, Scope, tree::{Permit, Tree, TreeError}};
//! # async fn sync(store: rulecast_core::store::Store) -> Result<(), TreeError> {
//! let scope = Scope::default();
//! let tree = Tree::read("rules".as_ref(), &scope)?;
//! let apps = Apps::new(store, scope, "ci");
//! let plan = apps.plan_apply(&tree, Permit::default()).await?;
//! let applied = apps.apply(&plan, "commit 4f2a9c1").await?;
//! assert!(applied.is_complete());
//! # Ok(())
//! # }
//! ```

mod apply;
mod error;
mod export;
mod hold;
mod plan;
mod read;
mod text;

pub use self::{
    apply::{Applied, Outcome},
    error::{Fault, FileError, TreeError},
    export::{Export, ExportedFile, Omission},
    hold::Hold,
    plan::{Intent, Permit, Step, TreePlan},
    read::{Tree, TreeFile},
};
