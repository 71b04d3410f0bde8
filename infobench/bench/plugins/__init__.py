"""pytest plugins that are copied next to the trees under test.

They import nothing from infobench or from each other, since the tree may hold another infobench.
Each reads its orders from the JSON file that `INFOBENCH_ORDERS` names.
"""
