"""ThingsBoard's own client, as a device or a gateway. It prints what it receives, a line of JSON each."""

import json
import sys
import threading

from tb_device_mqtt import TBDeviceMqttClient
from tb_gateway_mqtt import TBGatewayMqttClient

role, port, token = sys.argv[1:]
CHILD = "Pump #2"
printing = threading.Lock()


def tell(kind, content):
    with printing:
        print(json.dumps({kind: content}), flush=True)


def device():
    client = TBDeviceMqttClient("127.0.0.1", int(port), token)

    def called(number, call):
        tell("call", call)
        client.send_rpc_reply(number, json.dumps({"echo": call["params"]}))

    client.set_server_side_rpc_request_handler(called)
    client.connect()
    client.subscribe_to_all_attributes(lambda changes, _: tell("shared", changes))
    client.send_telemetry({"temperature": 21.5}).get()
    client.send_attributes({"Serial number": "A-1"}).get()
    client.request_attributes(["Serial number"], ["on"], callback=lambda answer, _: tell("attributes", answer))


def gateway():
    client = TBGatewayMqttClient("127.0.0.1", int(port), token)

    def called(_, call):
        tell("call", {"method": call["data"]["method"], "params": call["data"]["params"]})
        client.gw_send_rpc_reply(call["device"], call["data"]["id"], {"echo": call["data"]["params"]})

    client.gw_set_server_side_rpc_request_handler(called)
    client.connect()
    client.gw_connect_device(CHILD).get()
    client.gw_subscribe_to_all_device_attributes(CHILD, lambda changes: tell("shared", changes["data"]))
    client.gw_send_telemetry(CHILD, {"temperature": 21.5}).get()
    client.gw_send_attributes(CHILD, {"Serial number": "A-1"}).get()
    client.gw_request_client_attributes(CHILD, ["Serial number"], lambda answer, _: tell("attributes", answer["value"]))


{"device": device, "gateway": gateway}[role]()
sys.stdin.read()
