"""Graphs: several of them, scopes, collections, control dependencies and GraphDef."""

import runtime as tf

first, second = tf.Graph(), tf.Graph()
for graph, start in ((first, tf.zeros_initializer), (second, tf.ones_initializer())):
    with graph.as_default():
        v = tf.get_variable("v", shape=[2], initializer=start)
    with tf.Session(graph=graph) as sess:
        tf.global_variables_initializer().run()
        with tf.variable_scope("", reuse=True):
            print(sess.run(tf.get_variable("v")), tf.get_default_graph() is graph)
print((v + 1).graph is second, tf.get_default_graph() is second)

with tf.name_scope("outer") as scope:
    print(scope, tf.constant(1, name="c").name, tf.Variable(1.0, name="w").name)
    with tf.name_scope("inner"), tf.variable_scope("layer"):
        print(tf.constant(1, name="c").name, tf.get_variable("w", [1]).name)
with tf.name_scope("outer"):
    print(tf.constant(1, name="c").name, tf.constant(1, name="c").name)
with tf.variable_scope("layer", reuse=tf.AUTO_REUSE):
    print(tf.get_variable("w", [1]), tf.get_variable("new", initializer=[1, 2], trainable=False))
for name, reuse in (("w", False), ("absent", True)):
    try:
        with tf.variable_scope("layer", reuse=reuse):
            tf.get_variable(name, [1])
    except ValueError:
        print("refused", name)

graph = tf.get_default_graph()
print(graph.get_tensor_by_name("outer/c:0"), graph.get_operation_by_name("outer/c").type)
for key in ("VARIABLES", "TRAINABLE_VARIABLES", "QUEUE_RUNNERS", "MOVING_AVERAGE_VARIABLES"):
    print([x.name for x in tf.get_collection(getattr(tf.GraphKeys, key))])
tf.add_to_collection("mine", tf.summary.scalar("my loss", tf.constant(2.0)))
print(tf.get_collection(tf.GraphKeys.SUMMARIES) == tf.get_collection("mine"))
print([x.op.name for x in tf.trainable_variables("layer")])

counter = tf.Variable(0, name="counter")
twice = tf.Variable(counter.initialized_value() + 2)
thrice = tf.Variable(twice * 3)
with tf.control_dependencies([tf.assign_add(counter, 1)]):
    after = counter * 10
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(after), sess.run(after), sess.run(counter), sess.run(thrice))
    print(tf.Summary.FromString(sess.run(tf.summary.merge_all())).value[0].tag)

with tf.Graph().as_default() as small:
    x = tf.placeholder(tf.float32, [None], name="x")
    tf.multiply(x, 3.0, name="y")
stored = tf.GraphDef.FromString(small.as_graph_def().SerializeToString())
print([(node.name, node.op, list(node.input)) for node in stored.node][-1][:2])
(y,) = tf.import_graph_def(stored, {"x:0": tf.constant([1.0, 2.0])}, ["y:0"])
print(y.name, tf.Session().run(y))

graph.finalize()
try:
    tf.constant(0)
except RuntimeError as error:
    print(error)
tf.reset_default_graph()
print(tf.constant(0).name)
