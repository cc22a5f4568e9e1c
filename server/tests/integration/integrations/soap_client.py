"""Calls operations with zeep, from the WSDL alone, and prints what came of each as JSON.

usage: soap_client.py WSDL_URL KEY CALLS, where CALLS is JSON: [[port, operation, arguments], ...]
"""

import decimal
import json
import sys

import requests
import zeep
from lxml import etree


def plain(value):
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items() if key != "_value_1"}
    if isinstance(value, list):
        return [plain(inner) for inner in value]
    return value.isoformat() if hasattr(value, "isoformat") else value


class Validating(zeep.Plugin):
    """Holds each answer against the WSDL's own schema, which zeep does not."""

    def __init__(self, wsdl):
        schema = etree.fromstring(wsdl).find(".//{http://www.w3.org/2001/XMLSchema}schema")
        self.schema = etree.XMLSchema(etree.fromstring(etree.tostring(schema)))

    def ingress(self, envelope, headers, operation):
        content = envelope[0][0]
        if content.tag.endswith("Response"):
            self.schema.assertValid(etree.fromstring(etree.tostring(content)))
        return envelope, headers


url, key, calls = sys.argv[1:]
session = requests.Session()
session.trust_env = False
session.headers["X-API-Key"] = key
client = zeep.Client(url, transport=zeep.Transport(session=session), plugins=[Validating(session.get(url).content)])
results = []
for port, operation, arguments in json.loads(calls):
    try:
        answer = client.bind(port_name=port)[operation](**arguments)
        results.append(plain(zeep.helpers.serialize_object(answer)))
    except zeep.exceptions.Fault as fault:
        results.append({"fault": fault.code, "message": fault.message, "status": int(fault.detail[0][0].text)})
print(json.dumps(results))
