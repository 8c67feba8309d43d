//! Takes each command to the server that holds its keys.

use redis::{
    Cmd, Pipeline, RedisError, RedisFuture, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster_async::ClusterConnection,
};

#[derive(Clone)]
pub enum Route {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl ConnectionLike for Route {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Node(node) => node.req_packed_command(command),
            Self::Cluster(cluster) => Box::pin(async move {
                match cluster.req_packed_command(command).await {
                    Err(error) if is_redirect(&error) => {
                        let mut answers =
                            cluster.req_packed_commands(&asking([command]), 1, 1).await?;
                        Ok(answers.pop().unwrap_or(Value::Nil))
                    }
                    answer => answer,
                }
            }),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Node(node) => node.req_packed_commands(pipeline, offset, count),
            Self::Cluster(cluster) => Box::pin(async move {
                match cluster.req_packed_commands(pipeline, offset, count).await {
                    Err(error) if is_redirect(&error) && !pipeline.is_transaction() => {
                        let pipeline = asking(pipeline.cmd_iter());
                        cluster.req_packed_commands(&pipeline, offset + 1, count).await
                    }
                    answers => answers,
                }
            }),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Node(node) => node.get_db(),
            Self::Cluster(cluster) => cluster.get_db(),
        }
    }
}

fn is_redirect(error: &RedisError) -> bool {
    error.redirect_node().is_some()
}

/// A slot's next master serves only the command that comes right after `ASKING`. The client sends
/// the two apart, so another command may get between them, again and again. A pipeline stays whole.
fn asking<'a>(commands: impl IntoIterator<Item = &'a Cmd>) -> Pipeline {
    let mut pipeline = redis::pipe();
    pipeline.cmd("ASKING");
    for command in commands {
        pipeline.add_command(command.clone());
    }
    pipeline
}
