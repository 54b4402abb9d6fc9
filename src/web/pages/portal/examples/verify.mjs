// npm install standardwebhooks
import { Webhook } from "standardwebhooks";

/**
 * Returns the payload, or throws if the request is not genuine.
 * @param {string} secret
 * @param {string} body
 * @param {Record<string, string>} headers
 * @returns {unknown}
 */
export function verify(secret, body, headers) {
  return new Webhook(secret).verify(body, headers);
}
