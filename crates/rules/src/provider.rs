//! Whether a failed model call is a fault of the account or the provider, which any other issue would have met too.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccountFault {
    Credentials,
    /// A spend limit, a quota, or a plan that does not include this use.
    Limit,
    Disabled,
    /// The provider does not have the model, or not for this account.
    Model,
}

/// A message is of the fault if it has all the phrases of a row. They are in lower case.
const PHRASES: &[(&[&str], AccountFault)] = &[
    (&["could not load credentials"], AccountFault::Credentials),
    (&["could not load the default credentials"], AccountFault::Credentials),
    (&["unable to locate credentials"], AccountFault::Credentials),
    (&["api key not valid"], AccountFault::Credentials),
    (&["hit your", "limit"], AccountFault::Limit),
    (&["usage limit"], AccountFault::Limit),
    (&["spend limit"], AccountFault::Limit),
    (&["spending limit"], AccountFault::Limit),
    (&["spend cap"], AccountFault::Limit),
    (&["billing hard limit"], AccountFault::Limit),
    (&["out of credits"], AccountFault::Limit),
    (&["insufficient credits"], AccountFault::Limit),
    (&["credit balance"], AccountFault::Limit),
    (&["exceeded your current quota"], AccountFault::Limit),
    (&["upgrade to plus"], AccountFault::Limit),
    (&["organization has been disabled"], AccountFault::Disabled),
    (&["disabled organization"], AccountFault::Disabled),
    (&["account", "deactivated"], AccountFault::Disabled),
    (&["account", "suspended"], AccountFault::Disabled),
    (&["model is not supported"], AccountFault::Model),
    (&["not support this model"], AccountFault::Model),
    (&["model", "does not exist"], AccountFault::Model),
    (&["model identifier is invalid"], AccountFault::Model),
    (&["not a valid model"], AccountFault::Model),
    (&["invalid model"], AccountFault::Model),
    (&["model_not_found"], AccountFault::Model),
];

/// Those of Hermes's reasons that lie in no request. A context that overflows, or a prompt that is refused, does.
const HERMES_REASONS: [&str; 13] = [
    "auth",
    "auth_permanent",
    "billing",
    "model_entitlement",
    "model_not_found",
    "overloaded",
    "provider_policy_blocked",
    "rate_limit",
    "server_error",
    "ssl_cert_verification",
    "timeout",
    "upstream_blocked",
    "upstream_rate_limit",
];

/// Providers refuse these with the status of a bad request, so only the message tells them apart.
pub fn account_fault_in(message: &str) -> Option<AccountFault> {
    let message = message.to_lowercase();
    let row = PHRASES.iter().find(|(phrases, _)| phrases.iter().all(|phrase| message.contains(phrase)));
    row.map(|(_, fault)| *fault)
}

/// `reason` and `message` are from Hermes's hook `api_request_error`.
pub fn is_outage_for_hermes(reason: &str, message: &str) -> bool {
    HERMES_REASONS.contains(&reason) || account_fault_in(message).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_of_the_request_is_no_outage() {
        for (reason, message, expected) in [
            ("billing", "", true),
            ("format_error", "You have reached your specified API usage limits.", true),
            ("format_error", "x/y is not a valid model ID", true),
            ("format_error", "messages.3: text content blocks must be non-empty", false),
            ("context_overflow", "This model's maximum context length is 8192 tokens", false),
            ("context_overflow", "input length and max_tokens exceed context limit", false),
            ("content_policy_blocked", "Your prompt was flagged as violating our usage policy", false),
        ] {
            assert_eq!(is_outage_for_hermes(reason, message), expected, "{message}");
        }
    }
}
