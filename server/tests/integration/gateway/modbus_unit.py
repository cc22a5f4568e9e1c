"""A Modbus TCP unit on loopback, which prints the address and values of each write."""

import sys

from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.server import StartTcpServer


class Block(ModbusSequentialDataBlock):
    def setValues(self, address, values):
        print(address, list(values), flush=True)
        super().setValues(address, values)


unit = ModbusSlaveContext(
    ir=Block(0, [-253 & 0xFFFF]),
    # 21.1 as a float with its high word first, then 0x00020001 with its low word first.
    hr=Block(0, [0, 0x41A8, 0xCCCD, 0x0001, 0x0002, 0, 0, 0]),
    co=Block(0, [False] * 8),
    di=Block(0, [False, True]),
    zero_mode=True,
)
StartTcpServer(context=ModbusServerContext(slaves=unit, single=True), address=("127.0.0.1", int(sys.argv[1])))
