from ctxvet.workflow.lineage import LineageItems as LineageItems
from ctxvet.workflow.lineage import predecessors as predecessors
