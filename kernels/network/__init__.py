"""One dense network for the perceptron, the softmax model and the MLP.

    model         the layers, the two forms of the parameters, and prediction
    activations   what happens to the hidden layers' logits
    outputs       what happens to the last: probabilities, losses and accuracy
    layout        where weights, activations and deltas lie in their flat arrays
    passes        forward and backward, all through `kernels.tiles.product`
    objective     the loss and gradient on a data set, shared among threads
    descent       full-batch gradient descent and Adam
    conjugate     conjugate gradients, for any function
    checks        what a gradient check has found
    differences   numerical derivatives of any function
    probing       numerical derivatives of every parameter of a network

Threads first share the *rows*, to find each layer's activations and deltas, and then the
*weights*, each of which sums its gradient over the rows in order. How a sum is split depends on the
sizes alone, so results have the same bits at any thread count.
"""
