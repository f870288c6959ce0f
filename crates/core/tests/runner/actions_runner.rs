//! A runner for Gitea Actions. Gitea itself reads the workflows, queues the jobs, posts the statuses and keeps the
//! logs.

use hermes_issues_core::HttpTransport;
use hermes_issues_core::edges::{HttpRequest, Transport};

use crate::rig::*;

pub struct ActionsRunner<'g> {
    gitea: &'g GiteaSite,
    runtime: tokio::runtime::Runtime,
    http: HttpTransport,
    credentials: Value,
}

pub struct ActionsJob {
    id: Value,
    pub commit: String,
    pub event: String,
}

impl<'g> ActionsRunner<'g> {
    /// It takes the repository's jobs with `runs-on: host`.
    pub fn register(gitea: &'g GiteaSite) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut runner = Self { gitea, runtime, http: HttpTransport::default(), credentials: Value::Null };
        let token = gitea.ask(OWNER, "POST ~/actions/runners/registration-token", Value::Null)["token"].take();
        let registration = json!({"name": "test", "token": token, "version": "1", "labels": ["host"]});
        runner.credentials = runner.call("Register", registration)["runner"].take();
        runner
    }

    /// Waits for one.
    pub fn next_job(&self) -> ActionsJob {
        let mut task = Value::Null;
        self.gitea.wait_until("there is a job", || {
            task = self.call("FetchTask", json!({}))["task"].take();
            !task.is_null()
        });
        let text = |key: &str| task["context"][key].as_str().unwrap().to_owned();
        ActionsJob { id: task["id"].clone(), commit: text("sha"), event: text("event_name") }
    }

    /// A failure has its one line of log.
    pub fn finish(&self, job: &ActionsJob, result: Result<(), &str>) {
        let now = self.gitea.now();
        let rows = json!([{"time": now, "content": result.err().unwrap_or("ok")}]);
        self.call("UpdateLog", json!({"taskId": job.id, "index": 0, "noMore": true, "rows": rows}));
        let result = if result.is_ok() { "RESULT_SUCCESS" } else { "RESULT_FAILURE" };
        self.call("UpdateTask", json!({"state": {"id": job.id, "result": result, "startedAt": now, "stoppedAt": now}}));
    }

    fn call(&self, method: &str, body: Value) -> Value {
        let mut headers = http::HeaderMap::new();
        for (header, field) in [("x-runner-uuid", "uuid"), ("x-runner-token", "token")] {
            headers.insert(header, self.credentials[field].as_str().unwrap_or_default().parse().unwrap());
        }
        let url = format!("{}/api/actions/runner.v1.RunnerService/{method}", self.gitea.url()).parse().unwrap();
        let timeout = std::time::Duration::from_secs(60);
        let request = HttpRequest { method: http::Method::POST, url, headers, body: Some(body), timeout };
        let response = self.runtime.block_on(async { self.http.send(request).await }).unwrap();
        assert!(response.status.is_success(), "{method}: {}", String::from_utf8_lossy(&response.body));
        serde_json::from_slice(&response.body).unwrap()
    }
}
