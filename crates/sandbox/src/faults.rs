//! Things that go wrong, at a request of the test's choosing.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Request;
use crate::world::World;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// This answer, and nothing is done. A string body is sent as it is.
    Answer {
        status: u16,
        headers: Vec<(String, String)>,
        body: Value,
    },
    /// The request is carried out, and then answered with this status.
    FailAfter(u16),
    /// The request is carried out, and then the connection drops.
    LoseResponse,
    Hang,
    /// A list answers as it did the last time.
    Stale,
    /// The request is carried out, and its JSON answer is then changed.
    #[serde(skip)]
    Garble(fn(&mut Value)),
    /// Something happens just before the request is served.
    #[serde(skip)]
    Meanwhile(Box<dyn FnMut(&mut World) + Send>),
}

impl Effect {
    pub fn status(status: u16, message: &str) -> Self {
        Self::Answer { status, headers: Vec::new(), body: json!({"message": message, "status": status.to_string()}) }
    }

    pub fn meanwhile(act: impl FnMut(&mut World) + Send + 'static) -> Self {
        Self::Meanwhile(Box::new(act))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        if let Self::Answer { headers, .. } = &mut self {
            headers.push((name.into(), value.to_string()));
        }
        self
    }
}

#[derive(Deserialize)]
pub struct Fault {
    /// `METHOD end-of-path`, either of which may be `*`. For GraphQL, the operation's name ends the path.
    pub on: String,
    /// Matching requests that pass before the first that is hit.
    #[serde(default)]
    pub after: u32,
    pub times: u32,
    pub effect: Effect,
}

impl Fault {
    fn matches(&self, request: &Request) -> bool {
        let (method, end) = self.on.split_once(' ').unwrap_or((&self.on, "*"));
        (method == "*" || method == request.method)
            && (end == "*" || request.operation().unwrap_or(request.path()).ends_with(end))
    }
}

impl World {
    pub fn once(&mut self, on: &str, effect: Effect) {
        self.faults.push(Fault { on: on.into(), after: 0, times: 1, effect });
    }

    pub fn always(&mut self, on: &str, effect: Effect) {
        self.faults.push(Fault { on: on.into(), after: 0, times: u32::MAX, effect });
    }

    /// Takes the fault that hits this request out of the list; the caller puts it back if it has hits left.
    pub(crate) fn take_fault(&mut self, request: &Request) -> Option<Fault> {
        let hits = |fault: &mut Fault| {
            fault.matches(request) && fault.after.checked_sub(1).inspect(|&left| fault.after = left).is_none()
        };
        self.faults.iter_mut().position(hits).map(|place| self.faults.remove(place))
    }
}
