//! Apache DataFusion Ballista: a scheduler, executors, and the client's side of a job.
//!
//! SQL goes to the cluster as a plan. Other work goes as shards, each a job of one task that runs this program with
//! `--shard` on an executor. Shards leave units in the lake, so a task that is lost or repeated does no harm.

mod servers;
mod shards;

use std::path::Path;
use std::sync::Arc;

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::ObjectStore;
use url::Url;

pub use servers::{ExecutorOptions, SchedulerOptions, run_executor, run_scheduler};
pub use shards::run_shards;

use crate::lake::Snapshot;
use crate::query::{Inline, Views, add_functions};
use crate::{Error, Lake, Query, Result, Session};

const DEFAULT_PORT: u16 = 50050;

/// Opens a lake when a plan first names it, with this process's own credentials.
#[derive(Debug, Default)]
struct Lakes(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Lakes {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> PlanResult<Arc<dyn ObjectStore>> {
        self.0.get_store(url).or_else(|unknown| {
            let root = url
                .host_str()
                .filter(|_| url.scheme() == Snapshot::SCHEME)
                .and_then(|host| String::from_utf8(hex::decode(host).ok()?).ok());
            let store: Arc<dyn ObjectStore> =
                Arc::new(Snapshot::of_root(root.ok_or(unknown)?.as_ref()).map_err(DataFusionError::from)?);
            self.0.register_store(url, store.clone());
            Ok(store)
        })
    }
}

fn runtime() -> PlanResult<Arc<RuntimeEnv>> {
    RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(Lakes::default())).build_arc()
}

/// What the client, the scheduler and the executors must agree on. Only an executor has a `program` to run shards.
fn state(config: SessionConfig, program: Option<&Path>) -> PlanResult<SessionState> {
    let usual = ballista_core::utils::default_session_builder(config)?;
    let mut state = SessionStateBuilder::new_from_existing(usual).with_runtime_env(runtime()?).build();
    add_functions(&mut state)?;
    state.register_udf(Arc::new(shards::function(program)))?;
    Ok(state)
}

fn address(scheduler: &str) -> Result<(String, u16)> {
    let url = Url::parse(scheduler).ok().filter(|url| url.scheme() == "df");
    let address = url.and_then(|url| Some((url.host_str()?.into(), url.port().unwrap_or(DEFAULT_PORT))));
    address.ok_or_else(|| {
        Error::Invalid(format!(
            "a scheduler's address is df://HOST or df://HOST:PORT, as in df://localhost:{DEFAULT_PORT}"
        ))
    })
}

/// A session whose statements run on the cluster.
fn connect(session: &Session, scheduler: &str) -> Result<SessionContext> {
    let (host, port) = address(scheduler)?;
    std::net::TcpStream::connect(format!("{host}:{port}")).map_err(|error| {
        Error::Invalid(format!(
            "no scheduler answers at {host}:{port}: {error}\n  help: start one with `sweeplake cluster scheduler`"
        ))
    })?;
    let state = state(SessionConfig::new_with_ballista().with_information_schema(true), None)?;
    Ok(session.block_on(SessionContext::remote_with_state(scheduler, state))?)
}

impl Query {
    /// Runs its statements on the Ballista cluster at a `df://` URL, whose machines must all reach the lake.
    pub fn on_cluster(session: &Session, lake: &Lake, scheduler: &str) -> Result<Self> {
        let context = connect(session, scheduler)?;
        // A query must not start a shard. Ballista 55 drops a client's own functions, but does not promise to.
        context.deregister_udf(shards::FUNCTION);
        Self::in_context(session, lake, context, Inline::Plan, Views::Stored)
    }
}
