"""An ordinary ClientApp. Only its last statement is particular to drdv_fl."""

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

import drdv_fl
from deviation.task import Net, load_data

app = ClientApp()


def received_model(message: Message) -> Net:
    net = Net()
    net.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    return net


@app.train()
def train(message: Message, context: Context) -> Message:
    net, (loader, _), rows = received_model(message), load_data(context), 0
    optimiser = torch.optim.SGD(net.parameters(), lr=float(context.run_config["learning-rate"]))
    for batch in loader:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(batch["x"]), batch["label"]).backward()
        optimiser.step()
        rows += len(batch["label"])
    metrics = MetricRecord({"num-examples": rows})
    return Message(RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    net, (_, loader) = received_model(message), load_data(context)
    with torch.no_grad():
        right = torch.cat([net(batch["x"]).argmax(1) == batch["label"] for batch in loader])
    metrics = MetricRecord({"num-examples": len(right), "accuracy": right.float().mean().item()})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


# rehearsal=True lets a node without keys answer. Remove it before this app reads real patients' data.
app = drdv_fl.contribute(app, model=Net, data=load_data, inputs="x", target="label", rehearsal=True)
