"""What a gateway costs in CPU time and memory, as a multiple of a bare relay. It needs Linux.

All contenders stand before the same mock backend and take turns at each scenario, so that noise falls on all of them.
Every reply is checked, so a failing gateway cannot look fast.
"""
