//! Stage 2 of an attempt: the signature, and the headers that it covers. Pure.

use super::request::Request;
use crate::domain::endpoint::Endpoint;
use crate::domain::headers::HeaderRules;
use crate::domain::time::Time;
use crate::store::Claim;

pub fn sign(
    mut request: Request,
    claim: &Claim,
    endpoint: &Endpoint,
    rules: &HeaderRules,
    now: Time,
) -> Result<Request, http::Error> {
    let id = claim.event_id.to_string();
    let signature = endpoint.credentials.secrets.sign(&id, now, &request.body);
    request.set("webhook-id", &rules.id, id.parse()?);
    request.set("webhook-timestamp", &rules.timestamp, now.unix_seconds().into());
    request.set("webhook-signature", &rules.signature, signature.try_into()?);
    Ok(request)
}
